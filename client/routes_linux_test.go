package client_test

import (
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func TestStatusesOfTheRoutesForSnapshots(t *testing.T) {
	c := connect(t, dev.URL)
	session := "/v1/sessions/" + newSession(t, c, schema.Limits{}).ID()
	snapshot := expectStatus(t, 201, `"stored_bytes"`, "POST", session+"/snapshots", "").Get("Location")
	expectStatus(t, 200, `"state":"running"`, "POST", session+"/rollback", `{"snapshot": "`+strings.TrimPrefix(snapshot, "/v1/snapshots/")+`"}`)
	expectStatus(t, 200, `"state":"paused"`, "POST", session+"/pause", "")
	expectStatus(t, 200, `"memory_kept"`, "POST", session+"/resume", "")
	expectStatus(t, 200, `"memory_kept"`, "GET", snapshot, "")
	expectStatus(t, 204, "", "DELETE", snapshot, "")
	expectStatus(t, 404, "not_found", "DELETE", snapshot, "")

	expectStatus(t, 400, "takes none", "POST", session+"/resume", `{"memory": true}`)
	expectStatus(t, 400, "did you mean count", "POST", session+"/fork", `{"copies": 2}`)
	expectStatus(t, 400, "snapshot is missing", "POST", session+"/rollback", "")
	expectStatus(t, 400, "KEY=VALUE", "GET", "/v1/sessions?label=a", "")
	expectStatus(t, 400, "go in the body", "POST", "/v1/sessions?label=a=b", "")
	expectStatus(t, 405, "use POST", "GET", session+"/snapshots", "")
}
