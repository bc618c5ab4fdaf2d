//go:build linux

package e2e

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// e2bSandbox is a session of E2B's door, which has background commands.
type e2bSandbox struct {
	SandboxID, EnvdAccessToken string
	url                        string
}

func createE2B(t *testing.T, url, key string) e2bSandbox {
	t.Helper()
	box := e2bSandbox{url: url}
	status, body := send(t, "POST", url+"/sandboxes", "{}", "X-Api-Key", key)
	if err := json.Unmarshal([]byte(body), &box); err != nil || status != http.StatusCreated {
		t.Fatalf("creating a sandbox got %d %s", status, body)
	}
	return box
}

// start returns a command's stream of events, once the first has come.
func (b e2bSandbox) start(t *testing.T, user string, argv ...string) (rest func() string, hangUp func() error) {
	t.Helper()
	call, err := json.Marshal(map[string]any{"process": map[string]any{"cmd": argv[0], "args": argv[1:]}})
	check(t, err)
	envelope := string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(call)))) + string(call)
	req, err := http.NewRequestWithContext(t.Context(), "POST", b.url+"/process.Process/Start", strings.NewReader(envelope))
	check(t, err)
	req.Header = http.Header{
		"Content-Type": {"application/connect+json"}, "E2b-Sandbox-Id": {b.SandboxID}, "X-Access-Token": {b.EnvdAccessToken},
		"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"))},
	}
	response, err := http.DefaultClient.Do(req)
	check(t, err)
	t.Cleanup(func() { response.Body.Close() })
	events := bufio.NewReader(response.Body)
	_, err = events.Peek(1)
	check(t, err)
	return func() string { all, _ := io.ReadAll(events); return string(all) }, response.Body.Close
}

func (b e2bSandbox) run(t *testing.T, user string, argv ...string) string {
	t.Helper()
	rest, _ := b.start(t, user, argv...)
	return rest()
}

func TestBackgroundCommandsAreAuditedAndHeldToAllowRoot(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--log-json", "--config", fleettest.PolicyFile(t, tenantBlock("a", "")+tenantBlock("trusted", "allow_root = true")))
	record := func(argv ...string) string {
		return logged(t, fleet.Process, `.*"act":"command".*`+telemetry.CodeDigest(schema.Request{Command: argv})+`.*\n`)
	}
	box := createE2B(t, fleet.URL, "a-key")
	// Only the dispatcher's refusal names the rule.
	if answer := box.run(t, "root", "true"); !strings.Contains(answer, "permission_denied") || !strings.Contains(answer, "rule allow_root") || strings.Contains(answer, `"pid"`) {
		t.Errorf("as root got %q", answer)
	}
	if answer := box.run(t, "user", "echo", "a secret"); !strings.Contains(answer, "exit status 0") {
		t.Errorf("as user got %q", answer)
	}
	if got := record("echo", "a secret"); !strings.Contains(got, box.SandboxID) || !strings.Contains(got, `"tenant":"a"`) || strings.Contains(got, `"user"`) ||
		!regexp.MustCompile(`"trace_id":"[0-9a-f]{32}"`).MatchString(got) {
		t.Errorf("the record is %s", got)
	}
	if log := fleet.Log(); strings.Count(log, `"act":"command"`) != 1 || strings.Contains(log, "a secret") {
		t.Errorf("the refused command has a record, or the log has a command's text:\n%s", log)
	}
	if os.Geteuid() == 0 { // An ordinary user's worker may have no root to give.
		createE2B(t, fleet.URL, "trusted-key").run(t, "root", "id")
		if got := record("id"); !strings.Contains(got, `"user":"root"`) {
			t.Errorf("the record is %s", got)
		}
	}
}
