//go:build deploy && linux

package test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

const portDomain = "sandboxes.test"

// testPort verifies the dispatcher's certificate for the port's own host, as a browser would.
func (f *fleet) testPort(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	session, err := f.connect(t, "acme-key").CreateSession(ctx, schema.SessionRequest{Tier: schema.TierProcess})
	check(t, err)
	_, err = session.Upload(ctx, "index.html", strings.NewReader("42"))
	check(t, err)
	_, err = session.Start(ctx, schema.CommandRequest{Command: []string{"python3", "-m", "http.server", "8000"}})
	check(t, err)
	port, err := session.Port(ctx, 8000)
	check(t, err)
	want(t, port.URL, fmt.Sprintf(`^https://8000-[^.]+\.%s:%d/`, portDomain, f.apiPort))

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(readFile(t, f.ca))
	browser := http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, fmt.Sprint("127.0.0.1:", f.apiPort))
		},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, port.URL, nil)
	check(t, err)
	for ; ; time.Sleep(100 * time.Millisecond) {
		answer, err := browser.Do(request)
		check(t, err)
		page, err := io.ReadAll(answer.Body)
		answer.Body.Close()
		check(t, err)
		if answer.StatusCode != http.StatusBadGateway { // which it is until the server listens
			want(t, string(page), "^42$")
			break
		}
	}
	check(t, session.Delete(ctx))
}
