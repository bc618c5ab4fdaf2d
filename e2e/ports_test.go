//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

// mirrorServer answers with what it was asked.
const mirrorServer = `
import http.server, threading
class Mirror(http.server.BaseHTTPRequestHandler):
    def log_message(*_): pass
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200); self.send_header("Set-Cookie", "sandfleet_port=forged"); self.end_headers()
        self.wfile.write(f"{self.requestline}\n{self.headers}".encode() + body)
    do_POST = do_GET
for port in 8000, 8001:
    threading.Thread(target=http.server.ThreadingHTTPServer(("127.0.0.1", port), Mirror).serve_forever, daemon=True).start()`

func serving(t *testing.T, c *client.Client, req schema.SessionRequest) (*client.Session, schema.Port) {
	t.Helper()
	s, err := c.CreateSession(t.Context(), req)
	check(t, err)
	cell(t, s, mirrorServer)
	port, err := s.Port(t.Context(), 8000)
	check(t, err)
	return s, port
}

// visit sends a request to a fleet whatever the URL's host, with headers given as pairs.
func visit(t *testing.T, fleet *fleettest.Fleet, status int, method, address string, headers ...string) (http.Header, string) {
	t.Helper()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", strings.TrimPrefix(fleet.URL, "http://"))
	}}
	req, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(map[string]string{"POST": "posted"}[method]))
	check(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	response, err := transport.RoundTrip(req)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if check(t, err); response.StatusCode != status {
		t.Errorf("%s %s with %q gave %d, want %d: %s", method, address, headers, response.StatusCode, status, body)
	}
	return response.Header, string(body)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}

func TestPorts(t *testing.T) {
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "outside") }))
	defer host.Close()
	policy := fleettest.PolicyFile(t, tenantBlock("acme", `networks = ["out"]`)+tenantBlock("open", "allow_public_ports = true")+
		fmt.Sprintf("network \"out\" {\nallow = [%q]\n}", host.Listener.Addr()))
	fleet := fleettest.Dev(t, "--config", policy, "--port-domain", "*.Boxes.Example")
	acme, open := connect(t, fleet.URL, client.WithAPIKey("acme-key")), connect(t, fleet.URL, client.WithAPIKey("open-key"))
	s, port := serving(t, acme, schema.SessionRequest{Network: "out"})
	bare, _, _ := strings.Cut(port.URL, "/?")
	contains(t, bare, "http://8000-"+s.ID()+".boxes.example:")
	other, cookie := strings.Replace(bare, "8000-", "8001-", 1), "sandfleet_port="+port.Token

	t.Run("ATokenOpensItsPort", func(t *testing.T) {
		header, body := visit(t, fleet, 200, "GET", port.URL+"&a=%2F;b", "Cookie", "mine=1; "+cookie)
		contains(t, body, "GET /?a=%2F;b ", "Cookie: mine=1\n", "Host: 8000-")
		if strings.Contains(body, port.Token) || len(header["Set-Cookie"]) != 1 {
			t.Errorf("the server saw %q, and the caller %q", body, header)
		}
		contains(t, header.Get("Set-Cookie"), cookie, "HttpOnly")
		_, body = visit(t, fleet, 200, "POST", bare+"//a/../v1/sessions", "Sandfleet-Port-Token", port.Token)
		contains(t, body, "POST //a/../v1/sessions ", "posted")
		visit(t, fleet, 200, "GET", other, "Sandfleet-Port-Token", describe(t, s).PortToken)
		_, body = visit(t, fleet, 200, "GET", fleet.URL, "E2b-Sandbox-Id", s.ID(), "E2b-Sandbox-Port", "8000", "Sandfleet-Port-Token", port.Token,
			"Authorization", "Bearer acme-key", "Referer", port.URL)
		if strings.Contains(body, "acme-key") || strings.Contains(body, port.Token) {
			t.Errorf("the server saw %q", body)
		}
		header, _ = visit(t, fleet, 303, "GET", bare+"//elsewhere.example?a=1&sandfleet_token="+port.Token, "Sec-Fetch-Dest", "document")
		contains(t, header.Get("Location"), "/.//elsewhere.example?a=1")
	})
	t.Run("NothingElseDoes", func(t *testing.T) {
		visit(t, fleet, 403, "GET", bare)
		visit(t, fleet, 403, "GET", bare+"/v1/sessions", "Authorization", "Bearer acme-key")
		visit(t, fleet, 403, "GET", other, "Cookie", cookie)
		visit(t, fleet, 403, "GET", fleet.URL, "E2b-Sandbox-Id", s.ID(), "E2b-Sandbox-Port", "8000", "Cookie", cookie)
		visit(t, fleet, 404, "GET", strings.Replace(bare, "8000-", "49983-", 1)+"/v1/sessions", "Authorization", "Bearer acme-key")
		visit(t, fleet, 502, "GET", "http://8000-none.boxes.example/v1/sessions", "Authorization", "Bearer acme-key")
		refused(t, failure(open.Session(s.ID()).Port(t.Context(), 8000)), schema.CodeNotFound)
		refused(t, failure(open.Session(s.ID()).Dial(t.Context(), 8000)), schema.CodeNotFound)
	})
	t.Run("TheCookieServesOnlyItsOwnPage", func(t *testing.T) {
		visit(t, fleet, 200, "POST", bare, "Cookie", cookie, "Origin", bare, "Sec-Fetch-Site", "same-origin")
		visit(t, fleet, 200, "GET", bare, "Cookie", cookie, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
		visit(t, fleet, 403, "GET", bare, "Cookie", cookie, "Referer", other)
		visit(t, fleet, 403, "GET", bare, "Cookie", cookie, "Origin", other)
		visit(t, fleet, 403, "POST", bare, "Cookie", cookie, "Origin", "null")
		visit(t, fleet, 403, "GET", bare, "Cookie", cookie, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "iframe")
	})
	t.Run("PublicNeedsThePolicy", func(t *testing.T) {
		req := schema.SessionRequest{Ports: schema.PortSettings{Public: true, Host: "localhost:${PORT}", StayPaused: true}}
		refused(t, failure(acme.CreateSession(t.Context(), req)), schema.CodeForbidden)
		public, port := serving(t, open, req)
		_, body := visit(t, fleet, 200, "GET", port.URL)
		if contains(t, body, "Host: localhost:8000\n"); strings.Contains(port.URL, "?") {
			t.Errorf("a public port has the URL %s", port.URL)
		}
		pause(t, public)
		_, body = visit(t, fleet, 502, "GET", port.URL)
		contains(t, body+string(describe(t, public).State), "do not resume it", "\npaused")
	})
	t.Run("TheEgressProxyIsNoPort", func(t *testing.T) {
		proxy, err := url.Parse(strings.TrimSpace(cell(t, s, "import os; print(os.environ['http_proxy'])").Stdout))
		check(t, err)
		number, _ := strconv.Atoi(proxy.Port())
		refused(t, failure(s.Dial(t.Context(), number)), schema.CodeForbidden)
	})
	t.Run("EgressOnlyNarrows", func(t *testing.T) {
		fetch := func(s *client.Session) string {
			result, err := s.Run(t.Context(), schema.Request{Command: []string{"curl", "-s", host.URL}})
			check(t, err)
			return result.Stdout
		}
		contains(t, fetch(s), "outside")
		check(t, failure(s.SetEgress(t.Context(), schema.Egress{Deny: []string{"127.0.0.0/8"}})))
		contains(t, fetch(s), "own egress rules")
		pause(t, s)
		forks, err := s.Fork(t.Context(), schema.ForkRequest{})
		check(t, err)
		contains(t, fetch(s), "own egress rules")
		contains(t, fetch(forks[0]), "own egress rules")
		visit(t, fleet, 403, "GET", strings.Replace(port.URL, s.ID(), forks[0].ID(), 1))
		check(t, failure(s.SetEgress(t.Context(), schema.Egress{Deny: []string{"*"}, Allow: []string{"127.0.0.1"}})))
		contains(t, fetch(s), "outside")
	})
	t.Run("OnlyATokenResumesASession", func(t *testing.T) {
		check(t, failure(s.Pause(t.Context(), schema.PauseRequest{Memory: new(false)})))
		visit(t, fleet, 403, "GET", bare)
		contains(t, string(describe(t, s).State), "paused")
		_, body := visit(t, fleet, 502, "GET", port.URL)
		contains(t, body+string(describe(t, s).State), "nothing listens on port 8000", "running")
	})
}

func TestABusySessionPausesOnTimeAndAKeyMakesOne(t *testing.T) {
	fleet := fleettest.Dev(t)
	clients := []*client.Client{connect(t, fleet.URL), connect(t, fleettest.Dispatcher(t, fleet.NATSURL).URL)}
	req := schema.SessionRequest{IdempotencyKey: "once", PauseFilesOnly: true}
	made := make([]*client.Session, 8)
	var calls sync.WaitGroup
	for i := range made {
		calls.Go(func() { made[i], _ = clients[i%2].CreateSession(t.Context(), req) })
	}
	calls.Wait()
	all, err := clients[0].Sessions(t.Context())
	check(t, err)
	for _, s := range made {
		if s == nil || len(all) != 1 || s.ID() != all[0].ID {
			t.Fatalf("a call got %v, and there are %v", s, all)
		}
	}
	refused(t, failure(clients[0].CreateSession(t.Context(), schema.SessionRequest{IdempotencyKey: "once", Env: map[string]string{"A": "b"}})), schema.CodeConflict)

	s := made[0]
	sleeper, err := s.Start(t.Context(), schema.CommandRequest{Command: []string{"sleep", "999"}})
	check(t, err)
	// Neither input that is never read, nor cells that always overlap, may put it off.
	busy, rest := context.WithCancel(t.Context())
	calls.Go(func() { _ = sleeper.Input(busy, schema.Input{Bytes: make([]byte, 1<<20)}) })
	for _, seconds := range []string{"0.7", "1.1", "1.3"} {
		calls.Go(func() {
			for busy.Err() == nil {
				_, _ = s.Run(busy, schema.Request{Command: []string{"sleep", seconds}})
			}
		})
	}
	check(t, failure(s.Extend(t.Context(), schema.Lifetimes{PauseAfterMS: 1500})))
	refused(t, failure(sleeper.Follow(t.Context(), nil)), schema.CodeConflict)
	rest()
	calls.Wait()
	check(t, failure(s.Extend(t.Context(), schema.Lifetimes{PauseAfterMS: 1})))
	for range 2 {
		eventually(t, "it has paused", func() bool { return describe(t, s).State == schema.SessionPaused })
		if cell(t, s, "1"); *describe(t, s).MemoryKept {
			t.Fatal("it has kept its memory")
		}
	}
	check(t, s.Delete(t.Context()))
	if next, err := clients[1].CreateSession(t.Context(), req); err != nil || next.ID() == s.ID() {
		t.Errorf("the key of a deleted session gave %v, %v", next, err)
	}
}
