//go:build linux

package e2e

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

func TestDevUnderAPolicy(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()
	host := site.Listener.Addr().String()
	network := fmt.Sprintf("network \"site\" {\nallow = [%q]\n}\n", host)
	policy := fleettest.PolicyFile(t, tenantBlock("a", `networks = ["site"]`)+tenantBlock("b", "")+network)
	audit := filepath.Join(t.TempDir(), "audit.jsonl")
	fleet := fleettest.Dev(t, "--config", policy, "--audit-log", audit)
	a := connect(t, withUser(fleet.NATSURL, "a", "a-key"))

	t.Run("NATS wants a tenant's key", func(t *testing.T) {
		for _, url := range []string{fleet.NATSURL, withUser(fleet.NATSURL, "a", "b-key")} {
			if nc, err := nats.Connect(url); err == nil {
				nc.Close()
				t.Errorf("%s was let in", url)
			}
		}
		denied(t, withUser(fleet.NATSURL, "a", "a-key"), beyondTenantA...)
	})

	t.Run("audit", func(t *testing.T) {
		code := fmt.Sprintf("import urllib.request as r\nfor url in %q, 'http://unlisted.invalid':\n  try: r.urlopen(url)\n  except OSError as e: print(e)", site.URL)
		id := submit(t, a, schema.Request{Code: code, Network: "site"})
		expect(t, a, id, schema.StatusOK)
		var lines []byte
		eventually(t, "there is a record", func() bool { lines, _ = os.ReadFile(audit); return len(lines) > 0 })
		var record map[string]any
		check(t, json.Unmarshal(lines, &record))
		for field, want := range map[string]string{
			"id": id, "tenant": "a", "code_sha256": telemetry.CodeDigest(python(code)), "tier": "process", "status": "ok",
			"contacted": "[" + host + "]", "refused": "[unlisted.invalid:80]",
		} {
			if got := fmt.Sprint(record[field]); got != want {
				t.Errorf("%s is %s, want %s", field, got, want)
			}
		}
	})

	t.Run("metrics", func(t *testing.T) {
		if status, _ := send(t, "GET", fleet.URL+"/metrics", ""); status != http.StatusUnauthorized {
			t.Errorf("with no key the status is %d", status)
		}
		eventually(t, "the job is counted", func() bool {
			_, text := send(t, "GET", fleet.URL+"/metrics", "", "Authorization", "Bearer b-key")
			return strings.Contains(text, `sandfleet_backlog{tier="process"} 0`) &&
				strings.Contains(text, `sandfleet_executions_total{status="ok",tier="process"} 1`) && !strings.Contains(text, "tenant")
		})
	})

	t.Run("SIGHUP", func(t *testing.T) {
		check(t, os.WriteFile(policy, []byte("tenant {"), 0o600))
		fleet.Signal(syscall.SIGHUP)
		logged(t, fleet.Process, "kept the old policy")
		expect(t, a, submit(t, a, python("")), schema.StatusOK)

		nc, err := nats.Connect(withUser(fleet.NATSURL, "a", "a-key"), nats.NoReconnect())
		check(t, err)
		defer nc.Close()
		check(t, os.WriteFile(policy, []byte(tenantBlock("c", "")), 0o600))
		fleet.Signal(syscall.SIGHUP)
		logged(t, fleet.Process, "reloaded the policy")
		eventually(t, "the revoked key's connection is closed", nc.IsClosed)
		_, err = connect(t, fleet.URL, client.WithAPIKey("a-key")).Run(t.Context(), python(""))
		refused(t, err, schema.CodeUnauthenticated)
		c := connect(t, withUser(fleet.NATSURL, "c", "c-key"))
		expect(t, c, submit(t, c, python("")), schema.StatusOK)
	})
}

func TestHTTPS(t *testing.T) {
	t.Parallel()
	// It lends a certificate for 127.0.0.1, and a client that trusts it.
	lender := httptest.NewTLSServer(http.NotFoundHandler())
	defer lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check(t, err)
	path := filepath.Join(t.TempDir(), "tls.pem")
	check(t, os.WriteFile(path, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	fleet := fleettest.Dispatcher(t, fleettest.NATS(t), "--tls-cert", path, "--tls-key", path)
	_, err = connect(t, fleet.URL, client.WithHTTPClient(lender.Client())).Fleet(t.Context())
	if err != nil || !strings.HasPrefix(fleet.URL, "https://") {
		t.Errorf("%s answered with %v", fleet.URL, err)
	}
}

func TestBadSettingsAreExplained(t *testing.T) {
	t.Parallel()
	bus, taken := fleettest.NATS(t), t.TempDir()
	fleettest.Worker(t, bus, "--data-dir", taken)
	// No interface has this address, so nothing could listen even without the check.
	const beyond = "192.0.2.1:0"
	for want, args := range map[string][]string{
		"anyone who reaches 192.0.2.1":  {"dispatcher", "--nats", bus, "--listen", beyond},
		"anyone who reaches NATS":       {"dev", "--listen", "127.0.0.1:0", "--nats-listen", beyond},
		"choose another with --nats":    {"dev", "--listen", "127.0.0.1:0", "--nats-listen", strings.TrimPrefix(bus, "nats://")},
		"its own --data-dir":            {"worker", "--nats", bus, "--data-dir", taken},
		`no tier "vm"`:                  {"worker", "--nats", bus, "--tiers", "vm"},
		"both --tls-cert and --tls-key": {"dispatcher", "--nats", bus, "--listen", "127.0.0.1:0", "--tls-cert", "x"},
	} {
		p := fleettest.Start(t, nil, args...)
		if code := p.Wait(); code != 1 || !strings.Contains(p.Log(), want) {
			t.Errorf("%v ended with code %d and said %q", args, code, p.Log())
		}
	}
}
