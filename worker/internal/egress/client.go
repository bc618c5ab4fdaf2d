package egress

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/sandfleet/sandfleet/internal/config"
)

// unreadable stands in the report for a target that is no host and port.
const unreadable = "(invalid)"

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// client is one connection from the sandbox. It has its own connections to
// hosts, so the cap on the former also bounds the latter.
type client struct {
	*Proxy
	// ctx ends with the proxy, or with the narrowing under which the connection began.
	ctx context.Context
	// hasSlot says that it counts against max_connections, and overCap that it
	// waited for that in vain. With neither, it has only talked to the inside.
	hasSlot, overCap bool
	wentOut          bool
	transport        *http.Transport
	insideTransport  *http.Transport
}

func (c *client) takeSlot() {
	select {
	case c.slots <- struct{}{}:
		c.hasSlot = true
	case <-time.After(slotWait):
		c.overCap = true
	case <-c.ctx.Done():
		c.overCap = true
	}
}

func (c *client) freeSlot() {
	if c.hasSlot {
		<-c.slots
	}
	c.hasSlot, c.overCap = false, false
}

func (c *client) serve(conn net.Conn) {
	c.transport, c.insideTransport = c.newOutsideTransport(), c.newInsideTransport()
	defer c.transport.CloseIdleConnections()
	defer c.insideTransport.CloseIdleConnections()
	serveHTTP(c.ctx, conn, c.route)
}

// route handles a request that is addressed to the proxy.
func (c *client) route(w http.ResponseWriter, r *http.Request) {
	target, err := targetOf(r)
	switch {
	case err != nil:
		c.refuse(w, r, unreadable, err)
	case c.staysInside(target):
		c.routeInside(w, r, target)
	default:
		c.routeOutside(w, r, target)
	}
}

func (c *client) routeInside(w http.ResponseWriter, r *http.Request, target config.Endpoint) {
	if !c.wentOut {
		c.freeSlot()
	}
	if r.Method == http.MethodConnect {
		c.relayInside(w, r, target)
	} else {
		c.forwardInside(w, r, target)
	}
}

func (c *client) routeOutside(w http.ResponseWriter, r *http.Request, target config.Endpoint) {
	if c.wentOut = true; !c.hasSlot && !c.overCap {
		c.takeSlot()
	}
	var err error
	if c.overCap {
		err = refused(http.StatusTooManyRequests, "max_connections of network %q allows %d at once; close one first", c.network.Name, c.network.MaxConnections)
	}
	if err := cmp.Or(err, c.admit(target)); err != nil {
		c.refuse(w, r, target.String(), err)
		return
	}
	_, hasCredential := c.network.Credentials[target]
	switch {
	case r.Method != http.MethodConnect:
		c.forward(w, r, r.URL.Scheme, target)
	case hasCredential:
		c.intercept(w, target)
	default:
		c.relay(w, r, target)
	}
}

func targetOf(r *http.Request) (config.Endpoint, error) {
	port, known := defaultPorts[r.URL.Scheme]
	if r.Method != http.MethodConnect && !known {
		return config.Endpoint{}, refused(http.StatusBadRequest, "this is an HTTP proxy; send CONNECT, or a whole http:// or https:// URL")
	}
	target, err := endpointOf(r.URL.Host, port)
	if err != nil {
		return target, refused(http.StatusBadRequest, "the target is not a valid host and port")
	}
	return target, nil
}

// endpointOf reads the authority of a URL or a Host header.
func endpointOf(authority, defaultPort string) (config.Endpoint, error) {
	parts := url.URL{Host: authority}
	return config.ParseEndpoint(net.JoinHostPort(parts.Hostname(), cmp.Or(parts.Port(), defaultPort)))
}
