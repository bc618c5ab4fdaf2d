//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

func TestRootIsRefusedForCellsAndFileCalls(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--config", fleettest.PolicyFile(t, tenantBlock("a", "")))
	s := open(t, connect(t, fleet.URL, client.WithAPIKey("a-key")), schema.SessionRequest{})
	_, err := s.Run(t.Context(), schema.Request{Code: "1", User: schema.Root})
	refused(t, err, schema.CodeForbidden)
	file := fleet.URL + "/v1/sessions/" + s.ID() + "/files/a?user="
	for user, want := range map[string]int{"root": http.StatusForbidden, "nobody": http.StatusBadRequest} {
		for method, body := range map[string]string{"PUT": "text", "GET": "", "DELETE": ""} {
			if status, answer := send(t, method, file+user, body, "Authorization", "Bearer a-key"); status != want {
				t.Errorf("%s as %s got %d %s", method, user, status, answer)
			}
		}
	}
	if status, answer := send(t, "PUT", file+"user", "text", "Authorization", "Bearer a-key"); status/100 != 2 {
		t.Errorf("PUT as user got %d %s", status, answer)
	}
}

func TestAuditNamesRootAndHashesACommand(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--log-json")
	c := connect(t, fleet.URL)
	req := schema.Request{Command: []string{"id", "-u"}, User: schema.Root}
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte("id\x00-u")))
	job, err := c.Run(t.Context(), req)
	check(t, err)
	ids := []string{job.ID}
	// An ordinary user's worker may have no root to give, and a refused cell has no record.
	if cell, err := open(t, c, schema.SessionRequest{}).Run(t.Context(), req); err == nil || os.Geteuid() == 0 {
		check(t, err)
		ids = append(ids, cell.ID)
	}
	for _, id := range ids {
		if record := logged(t, fleet.Process, `.*"execution".*`+id+`.*\n`); !strings.Contains(record, `"user":"root"`) || !strings.Contains(record, digest) {
			t.Errorf("the record is %s", record)
		}
	}
}
