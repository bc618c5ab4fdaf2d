//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

// reload returns whether the fleet took the policy.
func reload(t *testing.T, fleet *fleettest.Fleet, path, policy string) (taken bool) {
	t.Helper()
	count := func(words string) int { return strings.Count(fleet.Log(), words) }
	took, kept := count("reloaded the policy"), count("kept the old policy")
	check(t, os.WriteFile(path, []byte(policy), 0o600))
	fleet.Signal(syscall.SIGHUP)
	eventually(t, "the policy is read", func() bool { return count("reloaded the policy")+count("kept the old policy") > took+kept })
	return count("reloaded the policy") > took
}

func TestAReloadNeverOpensAClosedFleet(t *testing.T) {
	t.Parallel()
	path := fleettest.PolicyFile(t, tenantBlock("a", ""))
	fleet := fleettest.Dev(t, "--config", path)
	operator := fmt.Sprintf("operator \"ann\" {\napi_key_sha256 = [%q]\n}\n", fleettest.KeyHash("ann-key"))
	for _, policy := range []string{"", "\ufeff\r\n", "# nothing\n", "version = 1\n", `tenant "a" {}`, `tenant "default" {}`, operator} {
		if reload(t, fleet, path, policy) {
			t.Fatalf("the policy %q was taken", policy)
		}
	}
	_, err := connect(t, fleet.URL).Run(t.Context(), python(""))
	refused(t, err, schema.CodeUnauthenticated)

	t.Run("TheOperatorCanCloseMetrics", func(t *testing.T) {
		if !reload(t, fleet, path, "metrics = \"operators\"\n"+operator+tenantBlock("a", "")) {
			t.Fatal("the policy was not taken")
		}
		for key, want := range map[string]int{"": http.StatusUnauthorized, "a-key": http.StatusForbidden, "ann-key": http.StatusOK} {
			if status, _ := send(t, "GET", fleet.URL+"/metrics", "", "Authorization", "Bearer "+key); status != want {
				t.Errorf("the key %q got %d", key, status)
			}
		}
	})
}

func TestARemovedTenantsWorkStops(t *testing.T) {
	t.Parallel()
	both := tenantBlock("a", "max_running = 2") + tenantBlock("b", "")
	path := fleettest.PolicyFile(t, both)
	fleet := fleettest.Dev(t, "--config", path)
	a, b := connect(t, fleet.URL, client.WithAPIKey("a-key")), connect(t, fleet.URL, client.WithAPIKey("b-key"))
	bystander, err := b.CreateSession(t.Context(), schema.SessionRequest{})
	check(t, err)
	box := createE2B(t, fleet.URL, "a-key")
	rest, _ := box.start(t, "user", "sleep", "600")
	running := begin(t, a.Stream, schema.Request{Language: schema.Bash, Code: "echo; sleep 600", Limits: schema.Limits{TimeoutMS: 600_000}})
	queued := []string{submit(t, a, python("")), submit(t, a, python("")), submit(t, a, python(""))}

	reload(t, fleet, path, tenantBlock("b", ""))
	rest()
	if status, _ := send(t, "GET", fleet.URL+"/health", "", "E2b-Sandbox-Id", box.SandboxID, "X-Access-Token", box.EnvdAccessToken); status < 400 {
		t.Errorf("the sandbox's token got %d", status)
	}
	eventually(t, "four jobs have ended", func() bool { return strings.Count(fleet.Log(), "status=canceled") == 4 })

	reload(t, fleet, path, both)
	expect(t, a, running, schema.StatusCanceled)
	for _, id := range queued {
		if result := expect(t, a, id, schema.StatusCanceled); result.Attempt != 0 {
			t.Errorf("a queued job started: %+v", result)
		}
	}
	if left, err := a.Sessions(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("its sessions are %v, with error %v", left, err)
	}
	expect(t, a, submit(t, a, python("")), schema.StatusOK)
	_, err = bystander.Run(t.Context(), python(""))
	check(t, err)
}

func TestCommandsAreHeldToThePolicyAndTheirNetworkIsAudited(t *testing.T) {
	t.Parallel()
	host := httptest.NewServer(http.NotFoundHandler())
	defer host.Close()
	policy := func(timeoutMS int) string {
		rules := fmt.Sprintf("networks = [\"n\"]\ne2b_network = \"n\"\nmax_limits {\ntimeout_ms = %d\n}", timeoutMS)
		return tenantBlock("a", rules) + fmt.Sprintf("network \"n\" {\nallow = [%q]\n}\n", host.Listener.Addr())
	}
	path := fleettest.PolicyFile(t, policy(600_000))
	fleet := fleettest.Dev(t, "--log-json", "--config", path)
	box := createE2B(t, fleet.URL, "a-key")
	// The second host is refused by its name, and never dialled.
	box.run(t, "user", "python3", "-c", `
import sys, urllib.request
for url in sys.argv[1:]:
    try: urllib.request.urlopen(url)
    except OSError: pass`, host.URL, "http://refused.invalid")
	for _, field := range []string{`"contacted":\["` + host.Listener.Addr().String(), `"refused":\["refused.invalid:80`} {
		if record := logged(t, fleet.Process, `.*"act":"network".*`+field+`.*\n`); !strings.Contains(record, box.SandboxID) || !strings.Contains(record, `"tenant":"a"`) {
			t.Errorf("the record is %s", record)
		}
	}

	reload(t, fleet, path, policy(300))
	if answer := box.run(t, "user", "sleep", "20"); !strings.Contains(answer, "deadline_exceeded") || !strings.Contains(answer, "max_limits.timeout_ms") {
		t.Errorf("through E2B's door got %q", answer)
	}
	session := connect(t, fleet.URL, client.WithAPIKey("a-key")).Session(box.SandboxID)
	command, err := session.Start(t.Context(), schema.CommandRequest{Command: []string{"sleep", "20"}})
	check(t, err)
	if exit, err := command.Follow(t.Context(), func(schema.CommandOutput) {}); err != nil || exit.Signal != "SIGKILL" {
		t.Errorf("a command ended %+v, with error %v", exit, err)
	}
	if cell, err := session.Run(t.Context(), schema.Request{Command: []string{"sleep", "20"}}); err != nil || cell.Status != schema.StatusTimeout {
		t.Errorf("a cell ended %s, with error %v", cell.Status, err)
	}
}
