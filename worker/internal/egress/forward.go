package egress

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/internal/config"
)

// methodHeaders make some servers take a request for one of another method.
var methodHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// forward sends one request to its target, with the target's credential. It
// follows no redirect: the program's next request meets the rules afresh.
func (c *client) forward(w http.ResponseWriter, r *http.Request, scheme string, target config.Endpoint) {
	added, err := c.vet(r, scheme, target)
	if err != nil {
		c.refuse(w, r, target.String(), err)
		return
	}
	proxy := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Scheme, pr.Out.URL.Host = scheme, target.String()
			pr.Out.URL.RawQuery = pr.In.URL.RawQuery
			for name, value := range added {
				pr.Out.Header[name] = value
			}
		},
		ModifyResponse: func(response *http.Response) error {
			// What was read ahead with the headers is charged already, so
			// only a body that can never fit is refused here; the rest is cut.
			if r.Method != http.MethodHead && response.ContentLength > c.network.MaxBytes {
				return c.afford(response.ContentLength)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { c.refuse(w, r, target.String(), err) },
		Transport:    c.transport,
	}
	pass(proxy, w, r)
}

// vet returns the headers to add to a request, or why it may not go out.
func (c *client) vet(r *http.Request, scheme string, target config.Endpoint) (http.Header, error) {
	methods := []string{r.Method}
	for _, name := range methodHeaders {
		methods = append(methods, r.Header[name]...)
	}
	if slices.ContainsFunc(methods, echoes) {
		return nil, refused(http.StatusForbidden, "TRACE is never allowed, because its answer repeats the request's headers")
	}
	if err := c.afford(max(r.ContentLength, 1)); err != nil {
		return nil, err
	}
	return c.credential(scheme, target)
}

func echoes(method string) bool {
	return strings.EqualFold(method, http.MethodTrace) || strings.EqualFold(method, "TRACK")
}

// newTransport ignores the worker's own proxy variables, through which an
// address could not be checked.
func newTransport() *http.Transport {
	return &http.Transport{
		DisableCompression:     true,
		MaxIdleConns:           1,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: 4 * maxHeaderBytes,
	}
}

func (c *client) newOutsideTransport() *http.Transport {
	transport := newTransport()
	transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) { return c.dialHTTP(address, false) }
	transport.DialTLSContext = func(_ context.Context, _, address string) (net.Conn, error) { return c.dialHTTP(address, true) }
	return transport
}

// dialHTTP takes the proxy's context, since net/http's outlives the request.
func (c *client) dialHTTP(address string, secure bool) (net.Conn, error) {
	target, err := config.ParseEndpoint(address)
	if err != nil {
		return nil, err
	}
	conn, err := c.dial(c.ctx, target)
	if err != nil {
		return nil, err
	}
	if !secure {
		return conn, nil
	}
	secured, err := c.secure(conn, target)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

func (c *client) secure(conn net.Conn, target config.Endpoint) (net.Conn, error) {
	roots, err := c.roots()
	if err != nil {
		c.log.Error("cannot read ca_file", "error", err)
		return nil, failed("the worker cannot read ca_file of network %q; its log says why", c.network.Name)
	}
	ctx, cancel := context.WithTimeout(c.ctx, headerTimeout)
	defer cancel()
	secured := tls.Client(conn, &tls.Config{ServerName: target.Host, RootCAs: roots})
	return secured, secured.HandshakeContext(ctx)
}
