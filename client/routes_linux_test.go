package client_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func TestStatusesOfTheRoutesForSnapshots(t *testing.T) {
	c := connect(t, dev.URL)
	session := "/v1/sessions/" + newSession(t, c, schema.Limits{}).ID()
	expect := func(status int, says, method, path, body string) http.Header {
		t.Helper()
		response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), method, dev.URL+path, strings.NewReader(body))))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if answer := string(must(io.ReadAll(response.Body))); response.StatusCode != status || !strings.Contains(answer, says) {
			t.Errorf("%s %s %s got %d %s", method, path, body, response.StatusCode, answer)
		}
		return response.Header
	}
	snapshot := expect(201, `"stored_bytes"`, "POST", session+"/snapshots", "").Get("Location")
	expect(200, `"state":"running"`, "POST", session+"/rollback", `{"snapshot": "`+strings.TrimPrefix(snapshot, "/v1/snapshots/")+`"}`)
	expect(200, `"state":"paused"`, "POST", session+"/pause", "")
	expect(200, `"memory_kept"`, "POST", session+"/resume", "")
	expect(200, `"memory_kept"`, "GET", snapshot, "")
	expect(204, "", "DELETE", snapshot, "")
	expect(404, "not_found", "DELETE", snapshot, "")

	expect(400, "takes none", "POST", session+"/resume", `{"memory": true}`)
	expect(400, "did you mean count", "POST", session+"/fork", `{"copies": 2}`)
	expect(400, "snapshot is missing", "POST", session+"/rollback", "")
	expect(400, "KEY=VALUE", "GET", "/v1/sessions?label=a", "")
	expect(400, "go in the body", "POST", "/v1/sessions?label=a=b", "")
	expect(405, "use POST", "GET", session+"/snapshots", "")
}
