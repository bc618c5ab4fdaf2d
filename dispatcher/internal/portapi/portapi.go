// Package portapi is the door to the HTTP servers in sessions. Each port has a
// host of its own, under which nothing of the API can be reached.
package portapi

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/tunnel"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// A program that cannot set its Host names a port with these, as E2B's SDKs do.
const idHeader, portHeader = "E2b-Sandbox-Id", "E2b-Sandbox-Port"

// Services is another door, whose clients expect it on some ports of each session.
type Services interface {
	// Listens reports whether a port is one of those.
	Listens(port int) bool
	// ServeSession answers a request to one.
	ServeSession(w http.ResponseWriter, r *http.Request, id string)
}

// Handler serves the requests that are for a session's port, and leaves all others to api.
func Handler(gate door.Gate, domain door.PortDomain, services Services, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, port, byHost := domain.ParseHost(r.Host)
		if !byHost {
			id = r.Header.Get(idHeader)
			if port, _ = strconv.Atoi(r.Header.Get(portHeader)); id == "" || port == 0 || services.Listens(port) {
				api.ServeHTTP(w, r)
				return
			}
		}
		r = r.WithContext(wire.Traced(r.Context(), r.Header))
		w, done := doorhttp.Pace(w, r, doorhttp.MaxStall)
		defer done()
		if services.Listens(port) {
			services.ServeSession(w, r, id)
			return
		}
		v := visit{w: w, r: r, port: port, secure: domain.Scheme == "https", byHost: byHost}
		if err := v.serve(gate, id); err != nil {
			refuse(w, r, err)
		}
	})
}

// visit is one request for a port.
type visit struct {
	w    http.ResponseWriter
	r    *http.Request
	port int
	// secure is set if browsers see HTTPS, and byHost if the request came to the port's own origin.
	secure, byHost bool
}

func (v visit) serve(gate door.Gate, id string) error {
	if err := (schema.PortRequest{Port: v.port}).Validate(); err != nil {
		return err
	}
	tenant, info, err := gate.BySession(v.r.Context(), id)
	if err != nil {
		return err
	}
	budget.Of(v.r.Context()).For(tenant.Name())
	if public := info.Ports.Public && tenant.CheckPublicPorts() == nil; !public {
		if answered, err := v.admit(info); answered || err != nil {
			return err
		}
	}
	v.forward(tenant.Visit(id, door.ResumesOnRequest), info.Ports.HostFor(v.port))
	return nil
}

// forward gives each request a connection of its own, so that an idle one keeps no session awake.
func (v visit) forward(inside session.Connections, host string) {
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "localhost", withoutToken(p.In.URL.RawQuery)
			if p.SetXForwarded(); v.secure {
				p.Out.Header.Set("X-Forwarded-Proto", "https")
			}
			if host != "" {
				p.Out.Host = host
			}
			v.strip(p.Out.Header)
		},
		Transport: &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				conn, err := tunnel.Dial(v.r.Context(), inside, v.port)
				if err != nil {
					return nil, err
				}
				return conn, nil
			},
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10,
		},
		ModifyResponse: v.confine,
		ErrorHandler:   func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, v.r, err) },
		FlushInterval:  -1,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	_ = http.NewResponseController(v.w).EnableFullDuplex()
	v.w.Header()["Content-Type"] = nil // or net/http would guess one
	proxy.ServeHTTP(v.w, v.r)
}

// refuse answers as a gateway does wherever there is no server to ask.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal, ok := errors.AsType[*schema.Error](err)
	if !ok {
		refusal = schema.Errorf(schema.CodeUnavailable, "the session's server gave no HTTP answer (%.200v)", err)
	}
	status := refusal.Code.HTTPStatus()
	if !ok || refusal.Code == schema.CodeConflict || refusal.Code == schema.CodeNotFound || refusal.Code == schema.CodeSessionLost {
		status = http.StatusBadGateway
	}
	w.Header().Set("Cache-Control", "no-store")
	doorhttp.RefuseAs(w, r, status, refusal)
}
