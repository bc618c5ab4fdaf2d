package fleettest

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Fleet is a process that serves the API.
type Fleet struct {
	URL, NATSURL string
	*Process
}

// Dev runs `sandfleet dev` with more arguments, and returns once it is ready.
func Dev(t testing.TB, args ...string) *Fleet {
	t.Helper()
	return DevWithEnv(t, nil, args...)
}

// DevWithEnv is Dev with more NAME=value settings.
func DevWithEnv(t testing.TB, env []string, args ...string) *Fleet {
	t.Helper()
	f, err := startDev(env, args)
	own(t, f.Process, err)
	return f
}

// StartDev is Dev for TestMain, which must call Stop.
func StartDev(args ...string) (*Fleet, error) { return startDev(nil, args) }

func startDev(env, args []string) (*Fleet, error) {
	f, err := serve(build, env, slices.Concat([]string{"dev", "--nats-listen", "127.0.0.1:0"}, args))
	if err == nil {
		f.NATSURL, err = f.Await(`NATS API: (\S+)\n`)
	}
	return f, err
}

// Dispatcher runs `sandfleet dispatcher`, and returns once it is ready.
func Dispatcher(t testing.TB, natsURL string, args ...string) *Fleet {
	t.Helper()
	return Release{build}.Dispatcher(t, natsURL, args...)
}

// Dispatcher runs the release's dispatcher, and returns once it is ready.
func (r Release) Dispatcher(t testing.TB, natsURL string, args ...string) *Fleet {
	t.Helper()
	f, err := serve(r.binary, nil, slices.Concat([]string{"dispatcher", "--nats", natsURL}, args))
	f.NATSURL = natsURL
	own(t, f.Process, err)
	return f
}

// Worker runs `sandfleet worker`, and returns once it can make a sandbox.
func Worker(t testing.TB, natsURL string, args ...string) *Process {
	t.Helper()
	return Release{build}.Worker(t, natsURL, args...)
}

// Worker runs the release's worker, and returns once it can make a sandbox.
func (r Release) Worker(t testing.TB, natsURL string, args ...string) *Process {
	t.Helper()
	p, err := start(r.binary, nil, slices.Concat([]string{"worker", "--nats", natsURL, "--drain-timeout", "2s"}, args))
	own(t, p, err)
	if _, err := p.Await("taking jobs"); err != nil {
		t.Fatal(err)
	}
	return p
}

// probe trusts any certificate, since all it asks is whether its own child is ready.
var probe = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
	DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
}}

func serve(binary func() (string, error), env, args []string) (f *Fleet, err error) {
	f = &Fleet{}
	if f.Process, err = start(binary, env, slices.Insert(args, 1, "--listen", "127.0.0.1:0", "--drain-timeout", "2s")); err != nil {
		return f, err
	}
	if f.URL, err = f.Await(`HTTP API: (\S+)\n`); err == nil {
		err = f.until("/readyz", func() bool {
			response, err := probe.Get(f.URL + "/readyz")
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
	if err != nil {
		f.Stop()
	}
	return f, err
}

// NATS runs a nats-server with JetStream and no authentication, and returns its URL.
func NATS(t testing.TB) string {
	t.Helper()
	return Server(t, &server.Options{}).ClientURL()
}

// Server runs a nats-server with JetStream in the test's process. It fills in
// the address and folder that o lacks, so the same o starts the same server again.
func Server(t testing.TB, o *server.Options) *server.Server {
	t.Helper()
	o.Host, o.JetStream, o.NoSigs, o.NoLog = "127.0.0.1", true, true, true
	if o.StoreDir == "" {
		o.StoreDir = t.TempDir()
	}
	if o.Port == 0 {
		o.Port = server.RANDOM_PORT
	}
	s, err := server.NewServer(o.Clone())
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(timeout) {
		t.Fatal("nats-server did not start")
	}
	o.Port = s.Addr().(*net.TCPAddr).Port
	return s
}

// PolicyFile writes a policy and returns its path.
func PolicyFile(t testing.TB, hcl string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.hcl")
	if err := os.WriteFile(path, []byte(hcl), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// KeyHash returns what a policy lists for an API key.
func KeyHash(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }
