package egress

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
)

func (r *rig) wantAuthorization(want ...string) {
	r.t.Helper()
	var got []string
	for _, req := range r.requests() {
		got = append(got, strings.Join(req.Header["Authorization"], "+"))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		r.t.Errorf("the host got %q, want %q", got, want)
	}
}

// secureTunnel plays a program that does not check certificates.
func (r *rig) secureTunnel(target, serverName string) net.Conn {
	return tls.Client(r.tunnel(target), &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
}

func TestACredentialRotatesWithinOneConnection(t *testing.T) {
	r := newRig(t, "https", withCredential, nil)
	program := r.client()
	r.want(r.get(program, "https://example.com:PORT"), "200 OK|hello")
	r.write(r.token, "\ufeffBearer second\r\n")
	r.want(r.get(program, "https://EXAMPLE.com:PORT"), "200 OK|hello")
	r.wantAuthorization("Bearer first", "Bearer second")
}

func TestACredentialDoesNotFollowARedirect(t *testing.T) {
	r := newRig(t, "https", withCredential, func(w http.ResponseWriter, req *http.Request) {
		if port, ok := strings.CutPrefix(req.Host, "example.com"); ok {
			http.Redirect(w, req, "https://127.0.0.1"+port, http.StatusFound)
		}
	})
	r.want(r.get(r.client(), "https://example.com:PORT"), "200 OK")
	r.wantAuthorization("Bearer first", "")
}

func TestACredentialReplacesTheProgramsHeader(t *testing.T) {
	r := newRig(t, "https", withCredential, nil)
	r.want(r.send(r.secureTunnel("example.com:PORT", "example.com"), "GET / HTTP/1.1\nHost: example.com\nauthorization: mine"), "200 OK")
	r.want(r.send(r.dialProxy(), "GET https://example.com:PORT/ HTTP/1.1\nHost: x\nConnection: Authorization"), "200 OK")
	r.wantAuthorization("Bearer first", "Bearer first")
}

func TestHostServerNameAndTargetMustAgree(t *testing.T) {
	r := newRig(t, "https", withCredential, nil)
	const get = "GET / HTTP/1.1\nHost: "
	for _, c := range []struct{ target, serverName, request, want string }{
		{"example.com", "example.com", get + "other.example.com:PORT", "Host header must agree"},
		{"example.com", "example.com", get + "example.com:1", "Host header must agree"},
		{"example.com", "example.com", "GET https://other.example.com:PORT/ HTTP/1.1\nHost: example.com", "Host header must agree"},
		{"example.com", "other.example.com", get + "example.com", "(SNI) must agree"},
		{"example.com", "", get + "example.com", "(SNI) must agree"},
		{"other.example.com", "example.com", get + "example.com", "access denied"},
		{"127.0.0.1", "example.com", get + "example.com", "access denied"},
		{"example.com", "example.com", "TRACE / HTTP/1.1\nHost: example.com", "TRACE is never allowed"},
		{"example.com", "example.com", "track / HTTP/1.1\nHost: example.com", "TRACE is never allowed"},
		{"example.com", "example.com", get + "example.com\nX-HTTP-Method-Override: TRACE", "TRACE is never allowed"},
	} {
		r.want(r.send(r.secureTunnel(c.target+":PORT", c.serverName), c.request), c.want)
		r.want(fmt.Sprint(r.TakeReport().Refused), "["+c.target+":PORT]")
	}
	r.wantHostUntouched()
}

func TestACredentialNeedsTLSUnlessTheOperatorSaysOtherwise(t *testing.T) {
	r := newRig(t, "http", withCredential, nil)
	r.want(r.get(r.client(), "http://example.com:PORT"), "only over TLS")
	r.want(r.send(r.tunnel("example.com:PORT"), "GET / HTTP/1.1\nHost: example.com"), "only over TLS")
	r.wantHostUntouched()

	r = newRig(t, "http", strings.Replace(withCredential, "header", "plain_http = true\nheader", 1), nil)
	r.want(r.get(r.client(), "http://example.com:PORT"), "200 OK")
	r.want(r.send(r.tunnel("example.com:PORT"), "GET / HTTP/1.1\nHost: example.com"), "200 OK")
	r.want(r.get(r.client(), "http://other.example.com:PORT"), "200 OK")
	r.wantAuthorization("Bearer first", "Bearer first", "")
}

func TestACredentialIsKeptFromAnUnverifiedHost(t *testing.T) {
	r := newRig(t, "https", strings.Replace(withCredential, "ca_file", "#", 1), nil)
	r.want(r.get(r.client(), "https://example.com:PORT"), "502 sandfleet proxy: the worker does not trust")
	r.wantHostUntouched()
}

func TestABadCredentialFileIsQuotedNowhere(t *testing.T) {
	r := newRig(t, "https", withCredential, nil)
	var log bytes.Buffer
	r.log = hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Trace})
	r.write(r.token, "hunter2\nX-Other: 1")
	answer := r.get(r.client(), "https://example.com:PORT")
	r.Close()
	r.want(answer, "cannot read the credential for example.com:PORT")
	r.want(log.String(), "on one line")
	if strings.Contains(answer+log.String(), "hunter2") || strings.Contains(answer, r.token) {
		t.Errorf("answer %q, log %q", answer, log.String())
	}
	r.wantHostUntouched()
}

func TestEachSandboxHasItsOwnCA(t *testing.T) {
	first, second := newRig(t, "https", withCredential, nil), newRig(t, "https", withCredential, nil)
	if bytes.Equal(first.CA(), second.CA()) || bytes.Contains(first.CA(), []byte("PRIVATE")) {
		t.Errorf("got %s and %s", first.CA(), second.CA())
	}
}
