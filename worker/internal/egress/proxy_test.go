package egress

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/config"
)

const allowHost = `allow = ["example.com:PORT", "127.0.0.1:PORT"]` + "\n"

func eachScheme(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}

func TestOnlyListedHostsAreReached(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t, scheme, allowHost, nil)
		r.want(r.get(r.client(), scheme+"://b.test:PORT"), `sandfleet refused: b.test:PORT is not allowed by network "test"`)
		r.want(r.get(r.client(), scheme+"://example.com:1"), `example.com:1 is not allowed`)
		r.wantHostUntouched()
		r.want(r.get(r.client(), scheme+"://example.com:PORT"), "200 OK|hello")
		r.want(r.get(r.client(), scheme+"://127.0.0.1:PORT"), "200 OK|hello")
		r.want(fmt.Sprint(r.TakeReport()), "{[example.com:PORT 127.0.0.1:PORT] [b.test:PORT example.com:1]}")
		r.want(fmt.Sprint(r.Report(), len(r.CA())), "{[] []} 0")
	})
}

func TestANameForAnUnlistedPrivateAddressIsRefused(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t, scheme, `allow = ["example.com:PORT"]`, nil)
		r.want(r.get(r.client(), scheme+"://example.com:PORT"), "does not list literally")
		r.want(fmt.Sprint(r.Report()), "{[] [example.com:PORT]}")
	})
}

func TestRequestsAndAnswersPassUnchanged(t *testing.T) {
	r := newRig(t, "http", allowHost, func(w http.ResponseWriter, req *http.Request) {
		w.Header()["Content-Type"] = nil
		_, _ = w.Write(must(io.ReadAll(req.Body)))
	})
	body := strings.Repeat("<html>", 200_000)
	response, err := r.client().Post(r.expand("http://example.com:PORT/a%2Fb?x=1;y=%zz"), "text/x", strings.NewReader(body))
	if describe(response, err) != "200 OK|"+body || response.Header.Get("Content-Type") != "" {
		t.Errorf("the answer changed: %v", err)
	}
	r.want(r.requests()[0].RequestURI, "/a%2Fb?x=1;y=%zz")

	r.send(r.dialProxy(), "GET http://example.com:PORT/ HTTP/1.1\nHost: b.test")
	r.want(r.requests()[1].Host, "example.com:PORT")
}

func TestBadRequestsAreExplained(t *testing.T) {
	r := newRig(t, "http", allowHost, nil)
	for request, want := range map[string]string{
		"GET / HTTP/1.1\nHost: example.com:PORT":           "400 sandfleet refused: this is an HTTP proxy",
		"GET ftp://example.com:PORT/ HTTP/1.1\nHost: x":    "400 sandfleet refused: this is an HTTP proxy",
		"CONNECT example.com HTTP/1.1\nHost: x":            "not a valid host and port",
		"CONNECT 2130706433:PORT HTTP/1.1\nHost: x":        "not a valid host and port",
		"TRACE http://example.com:PORT/ HTTP/1.1\nHost: x": "403 sandfleet refused: TRACE",
	} {
		r.want(r.send(r.dialProxy(), request), want)
	}
	r.wantHostUntouched()
}

func TestARefusedUploadStillGetsItsReason(t *testing.T) {
	r := newRig(t, "http", allowHost, nil)
	conn := r.dialProxy()
	fmt.Fprint(conn, "PUT http://b.test/ HTTP/1.1\r\nHost: b.test\r\nContent-Length: 2000000\r\n\r\n")
	must(conn.Write(make([]byte, 2_000_000)))
	r.want(r.send(conn, ""), "b.test:80 is not allowed")
}

func TestAHostThatHangsUpIsNoRefusal(t *testing.T) {
	r := newRig(t, "http", allowHost, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	r.want(r.get(r.client(), "http://example.com:PORT"), "502 sandfleet proxy: example.com:PORT gave no valid answer")
	r.want(fmt.Sprint(r.Report()), "{[example.com:PORT] []}")
}

func TestByteCap(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		// The second answer has room for several reads, so its head always arrives.
		r := newRig(t, scheme, allowHost+"max_bytes = 1000000", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, 600_000))
		})
		url := scheme + "://example.com:PORT"
		r.want(r.get(r.client(), url), "200 OK")
		r.want(r.get(r.client(), url), "cut short")
		r.want(r.get(r.client(), url), `max_bytes of network "test"`)
		r.want(fmt.Sprint(r.Report().Refused), "example.com:PORT")
	})
}

func TestABodyKnownToPassTheByteCapIsRefusedWhole(t *testing.T) {
	r := newRig(t, "http", allowHost+"max_bytes = 100000", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "200000")
	})
	r.want(describe(r.client().Post(r.host.URL, "", bytes.NewReader(make([]byte, 200_000)))), "403 sandfleet refused: this would pass max_bytes")
	r.wantHostUntouched()
	r.want(r.get(r.client(), r.host.URL), "403 sandfleet refused: this would pass max_bytes")
}

func TestConnectionCap(t *testing.T) {
	r := newRig(t, "http", allowHost+"max_connections = 2", nil)
	first := r.tunnel("example.com:PORT")
	r.tunnel("example.com:PORT")
	r.want(r.get(r.client(), r.host.URL), "429 sandfleet refused: max_connections")
	first.Close()
	must(io.ReadAll(first))
	r.want(r.get(r.client(), r.host.URL), "200 OK")
}

func TestCloseEndsConnectionsThatTheSandboxHoldsOpen(t *testing.T) {
	waiting := make(chan struct{})
	r := newRig(t, "http", withCredential, func(_ http.ResponseWriter, req *http.Request) {
		close(waiting)
		<-req.Context().Done()
	})
	conns := []net.Conn{r.dialProxy(), r.dialProxy(), r.tunnel("example.com:PORT"), r.tunnel("127.0.0.1:PORT")}
	fmt.Fprintf(conns[0], "GET %s HTTP/1.1\r\nHost: x\r\n\r\n", r.host.URL)
	<-waiting
	r.Close()
	for _, conn := range append(conns, r.dialProxy()) {
		must(io.ReadAll(conn))
	}
}

func TestTheReportIsBounded(t *testing.T) {
	p := open(t, "allow = []")
	for i := range 2 * maxListed {
		p.ledger.refused(fmt.Sprint(i))
	}
	if got := p.Report().Refused; len(got) != maxListed+1 || got[maxListed] != "(more)" {
		t.Errorf("got %d entries", len(got))
	}
}

func BenchmarkOpen(b *testing.B) {
	for name, credentials := range map[string]map[config.Endpoint]config.Credential{"plain": nil, "credential": {{}: {}}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(Open(config.Network{Credentials: credentials}, hclog.NewNullLogger())).Close()
			}
		})
	}
}
