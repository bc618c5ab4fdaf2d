package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/yamux"
	"go.uber.org/goleak"

	"github.com/sandfleet/sandfleet/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// open returns a proxy for the body of a network block. It can reach nothing.
func open(t testing.TB, body string) *Proxy {
	t.Helper()
	file := must(config.Parse("p.hcl", []byte("network \"test\" {\n"+body+"\n}")))
	p := must(Open(file.Networks["test"], hclog.NewNullLogger()))
	p.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	p.connect = func(_ context.Context, _, address string) (net.Conn, error) {
		t.Errorf("the proxy tried to connect to %s", address)
		return nil, errors.ErrUnsupported
	}
	t.Cleanup(p.Close)
	return p
}

// rig is a proxy, a sandbox's multiplexed link to it, and one host. Every name
// resolves to that host, whose certificate is for example.com and 127.0.0.1.
type rig struct {
	*Proxy
	t       *testing.T
	host    *httptest.Server
	sandbox *yamux.Session
	token   string
	expand  func(string) string

	mu   sync.Mutex
	seen []*http.Request
}

const withCredential = `
allow   = ["example.com:PORT", "other.example.com:PORT", "127.0.0.1:PORT"]
ca_file = "DIR/ca.pem"
credential "example.com:PORT" {
  header    = "Authorization"
  from_file = "DIR/token"
}`

// newRig expands PORT and DIR in the network's body. A nil handler says hello.
func newRig(t *testing.T, scheme, body string, handler http.HandlerFunc) *rig {
	dir := t.TempDir()
	r := &rig{t: t, token: filepath.Join(dir, "token")}
	r.host = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		r.seen = append(r.seen, req.Clone(context.Background()))
		r.mu.Unlock()
		if handler == nil {
			fmt.Fprint(w, "hello")
			return
		}
		handler(w, req)
	}))
	r.host.Config.ErrorLog = silent
	if scheme == "https" {
		r.host.StartTLS()
		r.write(filepath.Join(dir, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.host.Certificate().Raw})))
	} else {
		r.host.Start()
	}
	t.Cleanup(r.host.Close)
	r.write(r.token, "Bearer first\n")
	r.expand = strings.NewReplacer("PORT", must(url.Parse(r.host.URL)).Port(), "DIR", dir).Replace

	r.Proxy = open(t, r.expand(body))
	nowhere, connect := r.connect, new(net.Dialer).DialContext
	r.connect = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != r.host.Listener.Addr().String() {
			return nowhere(ctx, network, address)
		}
		return connect(ctx, network, address)
	}
	r.link()
	return r
}

func (r *rig) link() {
	settings := yamux.DefaultConfig()
	settings.LogOutput = io.Discard
	inside, outside := net.Pipe()
	r.sandbox = must(yamux.Client(inside, settings))
	worker := must(yamux.Server(outside, settings))
	go func() {
		for stream, err := worker.Accept(); err == nil; stream, err = worker.Accept() {
			go r.Serve(stream)
		}
	}()
	r.t.Cleanup(func() { r.Close(); r.sandbox.Close(); worker.Close() })
}

func (r *rig) write(path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) requests() []*http.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen
}

// client is a program's: it trusts the host's CA and the sandbox's.
func (r *rig) client() *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.CA())
	if r.host.TLS != nil {
		roots.AddCert(r.host.Certificate())
	}
	return &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		Proxy:           http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy"}),
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return r.sandbox.Open() },
		TLSClientConfig: &tls.Config{RootCAs: roots},
	}}
}

// describe gives the status line and body, or the error.
func describe(response *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "cut short: " + err.Error()
	}
	return response.Status + "|" + string(body)
}

func (r *rig) get(c *http.Client, url string) string { return describe(c.Get(r.expand(url))) }

func (r *rig) dialProxy() net.Conn {
	conn := must(r.sandbox.Open())
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

// send writes a request whose lines end in LF, and describes the answer.
func (r *rig) send(conn net.Conn, request string) string {
	fmt.Fprint(conn, strings.ReplaceAll(r.expand(request)+"\n\n", "\n", "\r\n"))
	return describe(http.ReadResponse(bufio.NewReader(conn), nil))
}

func (r *rig) tunnel(target string) net.Conn {
	r.t.Helper()
	conn := r.dialProxy()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: x\r\n\r\n", r.expand(target))
	answer := make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n"))
	must(io.ReadFull(conn, answer))
	r.want(string(answer), " 200 ")
	return conn
}

func (r *rig) want(got, part string) {
	r.t.Helper()
	if !strings.Contains(got, r.expand(part)) {
		r.t.Errorf("got %.300q, want %q in it", got, r.expand(part))
	}
}

func (r *rig) wantHostUntouched() {
	r.t.Helper()
	if seen := r.requests(); len(seen) > 0 {
		r.t.Errorf("the host got %s %s", seen[0].Method, seen[0].URL)
	}
}
