package egress

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"time"

	"github.com/sandfleet/sandfleet/internal/config"
)

// forwardedHeaders are those that a ReverseProxy drops unless told otherwise.
var forwardedHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// SetInside gives the proxy a way back into the sandbox. From then on, traffic
// for a loopback port that the network does not list goes to dial, whose address
// is a loopback IP and a port. Such traffic gets no credential, meets none of
// the network's caps and is in no Report. A later call replaces dial.
func (p *Proxy) SetInside(dial func(ctx context.Context, address string) (net.Conn, error)) {
	if dial == nil {
		p.inside.Store(nil)
		return
	}
	p.inside.Store(&dial)
}

func (p *Proxy) staysInside(target config.Endpoint) bool {
	return target.IsLoopback() && !p.network.Allows(target) && p.inside.Load() != nil
}

// dialInside never uses the worker's own network, nor its resolver.
func (p *Proxy) dialInside(ctx context.Context, target config.Endpoint) (*insideConn, error) {
	addrs := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	if addr, literal := target.Addr(); literal {
		addrs = []netip.Addr{addr}
	}
	if dial := p.inside.Load(); dial != nil {
		for _, addr := range addrs {
			if conn, err := (*dial)(ctx, netip.AddrPortFrom(addr, target.Port).String()); err == nil {
				return &insideConn{conn}, nil
			}
		}
	}
	return nil, failed("nothing in the sandbox listens on %s, and network %q does not list it", target, p.network.Name)
}

func (p *Proxy) newInsideTransport() *http.Transport {
	transport := newTransport()
	transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
		target, err := config.ParseEndpoint(address)
		if err != nil {
			return nil, err
		}
		conn, err := p.dialInside(p.ctx, target)
		if err != nil {
			return nil, err
		}
		return conn, nil
	}
	return transport
}

// forwardInside sends one request to the sandbox's own server. If that gives no
// answer then neither does the proxy: a program that polls until its server is
// up would take any status for the server's.
func (c *client) forwardInside(w http.ResponseWriter, r *http.Request, target config.Endpoint) {
	proxy := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Host, pr.Out.URL.RawQuery = target.String(), pr.In.URL.RawQuery
			for _, name := range forwardedHeaders {
				if values, sent := pr.In.Header[name]; sent {
					pr.Out.Header[name] = values
				}
			}
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		Transport:    c.insideTransport,
	}
	pass(proxy, w, r)
}

// relayInside joins the program to the sandbox's own server, and reads nothing.
func (c *client) relayInside(w http.ResponseWriter, r *http.Request, target config.Endpoint) {
	server, err := c.dialInside(c.ctx, target)
	if err != nil {
		c.refuse(w, r, target.String(), err)
		return
	}
	defer server.Close()
	defer context.AfterFunc(c.ctx, func() { server.Close() })()
	conn, reader, err := openTunnel(w)
	if err != nil {
		return
	}
	join(conn, server, func() error {
		_, err := io.Copy(server, reader)
		return err
	})
}

// insideConn is a connection to the sandbox's own server. Beneath it is a socket
// or a multiplexed stream, whose Close ends only the writing half.
type insideConn struct{ net.Conn }

func (c *insideConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *insideConn) Close() error {
	err := c.Conn.Close()
	_ = c.SetDeadline(time.Now())
	return err
}
