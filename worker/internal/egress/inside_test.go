package egress

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
)

// listsLoopback has tight caps, and a credential for the one port that it lists.
const listsLoopback = `
allow           = ["127.0.0.1:PORT"]
max_bytes       = 2000
max_connections = 1
credential "127.0.0.1:PORT" {
  header    = "Authorization"
  from_file = "DIR/token"
}`

// listenInside makes server the only listener in the sandbox, at address.
func (r *rig) listenInside(address string, server *httptest.Server) {
	r.t.Cleanup(func() { r.Close(); server.Close() })
	r.SetInside(func(ctx context.Context, asked string) (net.Conn, error) {
		if asked != r.expand(address) {
			return nil, syscall.ECONNREFUSED
		}
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	})
}

func saying(text string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, text, r.Host, r.RequestURI, r.Header["Authorization"], r.Header["X-Forwarded-For"])
	}))
}

func TestUnlistedLoopbackStaysInside(t *testing.T) {
	for asked, listening := range map[string]string{
		"localhost:8000": "127.0.0.1:8000", "LOCALHOST:8000": "[::1]:8000", "127.0.0.2:8000": "127.0.0.2:8000",
		"[::1]:8000": "[::1]:8000", "[::ffff:127.0.0.1]:8000": "127.0.0.1:8000", "localhost:PORT": "127.0.0.1:PORT",
	} {
		r := newRig(t, "http", listsLoopback, nil)
		overTheCap := strings.Repeat("x", 100_000)
		r.listenInside(listening, saying(overTheCap))
		r.want(r.send(r.dialProxy(), "GET http://"+asked+"/a?b;c HTTP/1.1\nHost: x\nX-Forwarded-For: me"), overTheCap+asked+"/a?b;c[] [me]")
		r.want(r.send(r.tunnel(asked), "GET /d HTTP/1.1\nHost: x"), overTheCap+"x/d[] []")
		r.wantHostUntouched()
		r.want(fmt.Sprint(r.Report()), "{[] []}")
		r.want(r.get(r.client(), r.host.URL), "200 OK|hello")
	}
}

func TestOnlyLoopbackGoesInsideAndOnlyWithAWayIn(t *testing.T) {
	r := newRig(t, "http", listsLoopback, nil)
	r.want(r.get(r.client(), "http://localhost:8000"), "403 sandfleet refused")
	r.listenInside("127.0.0.1:8000", saying("first"))
	r.want(r.get(r.client(), "http://b.test:8000"), "403 sandfleet refused")
	r.want(r.get(r.client(), "http://localhost:8000"), "first")
	r.listenInside("127.0.0.1:8000", saying("second"))
	r.want(r.get(r.client(), "http://localhost:8000"), "second")
}

func TestAClosedPortInsideGivesNoAnswer(t *testing.T) {
	r := newRig(t, "http", listsLoopback, nil)
	r.listenInside("127.0.0.1:8000", saying(""))
	r.want(r.get(r.client(), "http://localhost:PORT"), "EOF")
	r.want(r.send(r.dialProxy(), "CONNECT localhost:PORT HTTP/1.1\nHost: x"), "502 sandfleet proxy: nothing in the sandbox listens on localhost:PORT")
	r.wantHostUntouched()
	r.want(fmt.Sprint(r.Report()), "{[] []}")
}

func TestAConnectionCountsOnceItGoesOut(t *testing.T) {
	r := newRig(t, "http", listsLoopback, nil)
	r.listenInside("127.0.0.1:8000", saying("inside"))
	const in, out = "GET http://localhost:8000/ HTTP/1.1\nHost: x", "GET http://127.0.0.1:PORT/ HTTP/1.1\nHost: x"
	first, second := r.dialProxy(), r.dialProxy()
	r.want(r.send(first, in), "inside")
	r.want(r.send(second, in), "inside")
	r.want(r.send(first, out), "hello")
	r.want(r.send(first, in), "inside")
	r.want(r.send(second, out), "429 sandfleet refused: max_connections")
}

func TestAnUpgradeWorksInside(t *testing.T) {
	r := newRig(t, "http", listsLoopback, nil)
	r.listenInside("127.0.0.1:8000", httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", req.Header.Get("Upgrade"))
		_, _ = io.Copy(conn, buffered)
	})))
	conn := r.dialProxy()
	fmt.Fprint(conn, "GET http://localhost:8000/ HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	lines := bufio.NewReader(conn)
	r.want(describe(http.ReadResponse(lines, nil)), "101 Switching")
	fmt.Fprintln(conn, "echo")
	r.want(must(lines.ReadString('\n')), "echo")

	tunnel := r.tunnel("localhost:8000")
	r.Close()
	must(io.ReadAll(lines))
	must(io.ReadAll(tunnel))
}
