package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	fuzzedCap    = 4096
	fuzzedSecret = "4f1c9a7be02d58c3"
	fuzzedRules  = `network "test" {
  allow     = ["api.test:80", "*.wild.test:80", "*.wild.test:443", "10.1.2.3:8080"]
  max_bytes = 4096
  credential "api.test:80" {
    header    = "Authorization"
    from_file = "token"
  }
}`
	// Nothing is dialled: these only name pipes.
	apiAddress, listedAddress = "1.2.3.4:80", "10.1.2.3:8080"
)

// internal is written apart from the proxy's own rule, to check it.
func internal(addr netip.Addr) bool {
	if raw := addr.As16(); bytes.HasPrefix(raw[:], []byte("\x00\x64\xff\x9b\x00\x00\x00\x00\x00\x00\x00\x00")) {
		addr = netip.AddrFrom4([4]byte(raw[12:]))
	}
	return slices.ContainsFunc(strings.Fields(`0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12
		192.168.0.0/16 224.0.0.0/3 ::/8 2001::/32 2002::/16 fc00::/6`), func(block string) bool {
		return netip.MustParsePrefix(block).Contains(addr.Unmap())
	})
}

// world is all that a fuzzed proxy can reach. Each of its hosts is a pipe that gives the same answer.
type world struct {
	t       *testing.T
	answer  []byte
	wild    netip.Addr
	running sync.WaitGroup

	mu   sync.Mutex
	sent int
}

func (w *world) lookup(_ context.Context, _, host string) ([]netip.Addr, error) {
	if host == "api.test" {
		return []netip.Addr{netip.MustParseAddrPort(apiAddress).Addr()}, nil
	}
	if !strings.HasSuffix(host, ".wild.test") || host == "denied.wild.test" || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789._-") != "" {
		w.t.Errorf("it looked up %q", host)
	}
	return []netip.Addr{w.wild}, nil
}

func (w *world) connect(_ context.Context, _, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	isWild := to.Addr() == w.wild.Unmap() && (to.Port() == 80 || to.Port() == 443) && !internal(w.wild)
	if err != nil || address != apiAddress && address != listedAddress && !isWild || netip.MustParsePrefix("5.0.0.0/8").Contains(to.Addr()) {
		w.t.Errorf("it connected to %q", address)
	}
	return w.host(func(got []byte) {
		if address != apiAddress && bytes.Contains(got, []byte(fuzzedSecret)) {
			w.t.Errorf("%s got the credential", address)
		}
		if address == apiAddress && bytes.HasPrefix(bytes.ToUpper(got), []byte("TRACE ")) {
			w.t.Errorf("the credential's host got %q", got)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.sent += len(got)
	}), nil
}

func (w *world) inside(_ context.Context, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		w.t.Errorf("it asked the sandbox for %q", address)
	}
	return w.host(func(got []byte) {
		if bytes.Contains(got, []byte(fuzzedSecret)) {
			w.t.Error("the sandbox's own server got the credential")
		}
	}), nil
}

// host answers once it has been spoken to, and in the end passes on all that it heard.
func (w *world) host(heard func([]byte)) net.Conn {
	ours, theirs := net.Pipe()
	w.running.Go(func() {
		var got bytes.Buffer
		if _, err := io.CopyN(&got, theirs, 1); err == nil {
			w.running.Go(func() {
				time.Sleep(time.Second)
				_, _ = theirs.Write(w.answer)
			})
			_, _ = io.Copy(&got, theirs)
		}
		heard(got.Bytes())
	})
	return ours
}

// talk sends a program's bytes, waits out every timeout of the proxy's, and returns what came back.
func (w *world) talk(p *Proxy, request []byte) []byte {
	var got bytes.Buffer
	program, conn := net.Pipe()
	w.running.Go(func() { p.Serve(conn) })
	w.running.Go(func() { _, _ = program.Write(request) })
	w.running.Go(func() { _, _ = io.Copy(&got, program) })
	time.Sleep(time.Hour)
	program.Close()
	p.Close()
	w.running.Wait()
	return got.Bytes()
}

// clientHello returns the first record that a TLS client sends to a name.
func clientHello(name string) string {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	go tls.Client(ours, &tls.Config{ServerName: name, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake() //nolint:errcheck // nobody answers
	hello := make([]byte, 4096)
	return string(hello[:must(theirs.Read(hello))])
}

// Whatever a program sends, its hosts answer and their names resolve to, the proxy looks up and connects to only
// what its rules allow, keeps to the byte cap, gives the credential to its own host alone, and leaves nothing running.
func FuzzProxy(f *testing.F) {
	const hello, end = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", " HTTP/1.1\r\nHost: api.test\r\n\r\n"
	for _, request := range []string{
		"GET http://api.test/" + end + "GET http://a.wild.test/?q" + end,
		"GET http://user@API.test.:80/" + end,
		"TRACE http://api.test/" + end,
		"GET http://denied.wild.test/" + end,
		"GET http://other.test/" + end,
		"GET http://10.1.2.3:8080/" + end,
		"GET http://[::ffff:10.1.2.3]:80/" + end,
		"GET http://localhost:3000/" + end,
		"GET https://a.wild.test/" + end,
		"GET http://a.wild.test/ HTTP/1.1\r\nHost: x\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nframe",
		"POST http://api.test/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1400\r\n" + strings.Repeat("x", 0x1400) + "\r\n0\r\n\r\n",
		"POST http://localhost/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n9\r\nhalf",
		"POST http://api.test/ HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nhi",
		"CONNECT api.test:80" + end + "GET /" + end,
		"CONNECT api.test:80" + end + clientHello("api.test"),
		"CONNECT a.wild.test:443" + end + clientHello("a.wild.test"),
		"CONNECT a.wild.test:443" + end + clientHello("other.test"),
		"CONNECT [::1]:22" + end + "raw",
	} {
		f.Add([]byte(request), []byte(hello), []byte{8, 8, 8, 8})
	}
	for _, addr := range strings.Fields("10.1.2.3 127.0.0.1 169.254.0.1 5.5.5.5 ::ffff:192.168.0.1 64:ff9b::a00:1 fd00::1 2606:4700::1") {
		f.Add([]byte("CONNECT a.wild.test:80"+end+"raw"), []byte("raw"), netip.MustParseAddr(addr).AsSlice())
	}
	for _, answer := range []string{
		"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nframe",
		"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: another\r\n\r\nframe",
		"HTTP/1.1 302 Found\r\nLocation: http://other.test/\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	} {
		f.Add([]byte("GET http://api.test/ HTTP/1.1\r\nHost: x\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"), []byte(answer), []byte{8, 8, 8, 8})
	}
	dir := f.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "token"), []byte(fuzzedSecret), 0o600); err != nil {
		f.Fatal(err)
	}
	network := must(config.Parse(filepath.Join(dir, "p.hcl"), []byte(fuzzedRules))).Networks["test"]

	f.Fuzz(func(t *testing.T, request, answer, resolved []byte) {
		wild, ok := netip.AddrFromSlice(resolved)
		if !ok || wild.Unmap() == netip.MustParseAddrPort(apiAddress).Addr() {
			wild = netip.AddrFrom4([4]byte{8, 8, 8, 8})
		}
		synctest.Test(t, func(t *testing.T) {
			w, p := &world{t: t, answer: answer, wild: wild}, must(Open(network, hclog.NewNullLogger()))
			p.lookup, p.connect = w.lookup, w.connect
			p.SetInside(w.inside)
			p.Narrow(schema.Egress{Deny: []string{"denied.wild.test", "5.0.0.0/8"}})
			if got := w.talk(p, request); bytes.Contains(got, []byte(fuzzedSecret)) {
				t.Errorf("the program got the credential: %q", got)
			}
			if w.sent > fuzzedCap {
				t.Errorf("hosts got %d bytes", w.sent)
			}
		})
	})
}
