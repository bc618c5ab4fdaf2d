//go:build linux

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

// credentialProgram uses the credential, is refused a TRACE, and then prints
// all that it can see of its own set-up.
const credentialProgram = `
import os, urllib.request
print(urllib.request.urlopen(os.environ["HOST"]).read().decode())
try: urllib.request.urlopen(urllib.request.Request(os.environ["HOST"], method="TRACE"))
except OSError as error: print(error)
print(os.environ, os.path.exists(os.environ["TOKEN_FILE"]), open(os.environ["SSL_CERT_FILE"]).read(2000))`

func TestACredentialStaysOnTheWorker(t *testing.T) {
	const secret = "s3cret-of-the-operator"
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		generation, _ := strings.CutPrefix(r.Header.Get("Authorization"), secret)
		fmt.Fprint(w, "generation ", generation)
	}))
	defer host.Close()
	dir, dataDir := t.TempDir(), t.TempDir()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ok(os.WriteFile(dir+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw}), 0o600))
	policy := fleettest.PolicyFile(t, fmt.Sprintf(`network "api" {
		allow   = [%q]
		ca_file = %q
		credential %[1]q {
			header    = "Authorization"
			from_file = %[3]q
		}
	}`, host.Listener.Addr(), dir+"/ca.pem", dir+"/token"))
	fleet := fleettest.DevWithEnv(t, []string{"OTEL_TRACES_EXPORTER=console"}, "--config", policy, "--data-dir", dataDir, "--log-level", "trace")
	c, err := client.New(fleet.URL)
	ok(err)
	defer c.Close()
	session, err := c.CreateSession(t.Context(), schema.SessionRequest{Network: "api"})
	ok(err)

	seen := map[string]string{}
	for generation, network := range []string{"api", "", ""} {
		ok(os.WriteFile(dir+"/token", fmt.Append(nil, secret, generation), 0o644))
		run := c.Run
		if network == "" {
			run = session.Run
		}
		result, err := run(t.Context(), schema.Request{Code: credentialProgram, Network: network, Env: map[string]string{"HOST": host.URL, "TOKEN_FILE": dir + "/token"}})
		ok(err)
		if want := fmt.Sprintf("generation %d\nHTTP Error 403: sandfleet refused: TRACE", generation); !strings.HasPrefix(result.Stdout, want) || !strings.Contains(result.Stdout, "}) False ") {
			t.Fatalf("got %s%s", result.Stdout, result.Stderr)
		}
		encoded, err := json.Marshal(result)
		ok(err)
		seen["results"] += string(encoded)
	}
	metrics, err := http.Get(fleet.URL + "/metrics")
	ok(err)
	defer metrics.Body.Close()
	text, err := io.ReadAll(metrics.Body)
	ok(err)
	seen["metrics"] = string(text)

	fleet.Stop()
	seen["logs and traces"] = fleet.Log()
	ok(filepath.WalkDir(dataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			text, err = os.ReadFile(path)
			seen["the queue's files"] += string(text)
		}
		return err
	}))

	// Each place must hold what belongs there, or its silence would prove nothing.
	for _, expected := range [][2]string{
		{"the queue's files", "generation 0"}, {"logs and traces", "SpanContext"}, {"logs and traces", host.Listener.Addr().String()},
	} {
		if !strings.Contains(seen[expected[0]], expected[1]) {
			t.Errorf("%s lack %q", expected[0], expected[1])
		}
	}
	for place, text := range seen {
		// Base64 spells a text in three ways, by its offset.
		for i := range 3 {
			if strings.Contains(text, secret) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(secret[i:i+18]))) {
				t.Fatalf("the credential is in %s", place)
			}
		}
	}
}
