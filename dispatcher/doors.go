package dispatcher

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/dispatcher/internal/console"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/e2bapi"
	"github.com/sandfleet/sandfleet/dispatcher/internal/fusionapi"
	"github.com/sandfleet/sandfleet/dispatcher/internal/httpapi"
	"github.com/sandfleet/sandfleet/dispatcher/internal/mcpapi"
	"github.com/sandfleet/sandfleet/dispatcher/internal/natsapi"
	"github.com/sandfleet/sandfleet/dispatcher/internal/portapi"
	"github.com/sandfleet/sandfleet/internal/budget"
)

// routes mounts every front door that speaks HTTP. stop ends the work that they do between calls.
func routes(g gate, domain door.PortDomain, metrics http.Handler, log hclog.Logger) (handler http.Handler, stop func()) {
	mux := http.NewServeMux()
	httpapi.Register(mux, g, log.Named("http"))
	mcpapi.Register(mux, g, log.Named("mcp"))
	e2b := e2bapi.Register(mux, foreignGate{g}, log.Named("e2b"))
	fusionapi.Register(mux, foreignGate{g}, log.Named("fusion"))
	console.Register(mux)
	if metrics != nil {
		mux.Handle("GET /metrics", httpapi.Keyed(g.checkMetrics, metrics))
	}
	return portapi.Handler(g, domain, e2b, httpapi.Guard(g, mux)), e2b.Stop
}

// budgeted gives each request a claim on memory.
func budgeted(memory *budget.Budget, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, claim := memory.Open(r.Context(), "")
		defer claim.Close()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// idleTimeout must outlast that of a load balancer in front, which answers 502 if it
// sends a request down a connection that is just being closed. AWS allows up to 4,000 s.
const idleTimeout = 4200 * time.Second

// lastWords is how long the calls that a drain cuts short have to say so. The largest batch needs seconds.
const lastWords = 5 * time.Second

// doors is the HTTP listener and the NATS subscriptions.
type doors struct {
	url         string
	loopback    bool
	certificate atomic.Pointer[tls.Certificate]
	http        *http.Server
	stopHTTP    func()
	hangUp      context.CancelCauseFunc
	nats        *nats.Conn
	stopNATS    func(context.Context) error
}

func openDoors(d *Dispatcher) (*doors, error) {
	ds := &doors{}
	listener, err := ds.listen(d.o)
	if err != nil {
		return nil, err
	}
	if d.portDomain, err = parsePortDomain(d.o.PortDomain, ds.url); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	// A connection of its own keeps callers' floods away from results and leases.
	if ds.nats, err = d.o.NATS.Dial("api", hclog.NewNullLogger()); err == nil {
		ds.stopNATS, err = natsapi.Serve(ds.nats, gate{d}, d.memory, d.log.Named("nats"))
	}
	if err != nil {
		ds.nats.Close()
		return nil, errors.Join(err, listener.Close())
	}
	calls, hangUp := context.WithCancelCause(context.Background())
	handler, stop := routes(gate{d}, d.portDomain, d.o.Metrics, d.log)
	ds.hangUp, ds.stopHTTP = hangUp, stop
	ds.http = &http.Server{
		Handler:           budgeted(d.memory, handler),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: idleTimeout, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return calls },
		ErrorLog:    d.log.Named("http").StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	go func() {
		if err := ds.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.log.Error("the HTTP listener failed", "error", err)
		}
	}()
	return ds, nil
}

func (ds *doors) listen(o Options) (net.Listener, error) {
	if err := ds.loadCertificate(o); err != nil {
		return nil, err
	}
	address, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen wants HOST:PORT: %w", err)
	}
	if ds.loopback = address.IP.IsLoopback(); !ds.loopback && o.Policy.Keyless() {
		return nil, fmt.Errorf("with no API keys, anyone who reaches %s could run code; listen on loopback (127.0.0.1), or give tenants keys with --config", o.Listen)
	}
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	ds.url = "http://" + listener.Addr().String()
	if ds.certificate.Load() == nil {
		return listener, nil
	}
	ds.url = strings.Replace(ds.url, "http", "https", 1)
	return tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return ds.certificate.Load(), nil },
	}), nil
}

func (ds *doors) loadCertificate(o Options) error {
	if o.TLSCert == "" && o.TLSKey == "" {
		return nil
	}
	if o.TLSCert == "" || o.TLSKey == "" {
		return errors.New("TLS needs both --tls-cert and --tls-key")
	}
	certificate, err := tls.LoadX509KeyPair(o.TLSCert, o.TLSKey)
	if err != nil {
		return fmt.Errorf("read the TLS certificate: %w", err)
	}
	ds.certificate.Store(&certificate)
	return nil
}

func (ds *doors) close(ctx context.Context) {
	var closing sync.WaitGroup
	closing.Go(func() { _ = ds.stopNATS(ctx) })
	closing.Go(ds.stopHTTP)
	if ds.http.Shutdown(ctx) != nil {
		// Callers who still wait get a refusal rather than a broken connection.
		ds.hangUp(errors.New("it is shutting down"))
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer cancel()
		_ = ds.http.Shutdown(grace)
		_ = ds.http.Close()
	}
	ds.hangUp(nil)
	closing.Wait()
	ds.nats.Close()
}
