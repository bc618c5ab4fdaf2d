//go:build linux

package e2e

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
)

func TestRootIsRefusedForABackgroundCommand(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--config", fleettest.PolicyFile(t, tenantBlock("a", "")))
	status, body := send(t, "POST", fleet.URL+"/sandboxes", "{}", "X-Api-Key", "a-key")
	var box struct{ SandboxID, EnvdAccessToken string }
	if err := json.Unmarshal([]byte(body), &box); err != nil || status != http.StatusCreated {
		t.Fatalf("creating a sandbox got %d %s", status, body)
	}
	start := func(user string) string {
		const call = `{"process": {"cmd": "true"}}`
		envelope := string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(call)))) + call
		_, answer := send(t, "POST", fleet.URL+"/process.Process/Start", envelope,
			"Content-Type", "application/connect+json", "E2b-Sandbox-Id", box.SandboxID, "X-Access-Token", box.EnvdAccessToken,
			"Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":")))
		return answer
	}
	// Only the dispatcher's refusal names the rule.
	if answer := start("root"); !strings.Contains(answer, "permission_denied") || !strings.Contains(answer, "rule allow_root") || strings.Contains(answer, `"pid"`) {
		t.Errorf("as root got %q", answer)
	}
	if answer := start("user"); !strings.Contains(answer, "exit status 0") {
		t.Errorf("as user got %q", answer)
	}
}
