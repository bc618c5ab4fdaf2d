// Package egress is the HTTP proxy through which a sandbox reaches the hosts of
// its network profile. It runs in the worker, so names are resolved, caps are
// counted and credentials are added out of the program's reach.
//
// A tunnel to a host with no credential is relayed unread. One to a host with
// a credential ends here, under a CA that only this sandbox trusts. Traffic
// for a loopback port that the profile does not list goes back into the sandbox.
package egress

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// slotWait covers a program that opens a connection just as it closes one.
	slotWait = time.Second
	// maxWaiting bounds the connections over the cap that get an explanation.
	maxWaiting = 256
)

// Proxy serves one job or one session. It is safe for concurrent use.
type Proxy struct {
	network config.Network
	log     hclog.Logger
	// authority is nil for a network with no credentials.
	authority *authority
	roots     func() (*x509.CertPool, error)
	lookup    func(ctx context.Context, network, host string) ([]netip.Addr, error)
	connect   func(ctx context.Context, network, address string) (net.Conn, error)
	inside    atomic.Pointer[func(ctx context.Context, address string) (net.Conn, error)]
	narrowing atomic.Pointer[narrowing]

	slots  chan struct{}
	open   atomic.Int64
	bytes  atomic.Int64
	ledger ledger

	ctx     context.Context
	cancel  context.CancelFunc
	closing sync.Mutex
	serving sync.WaitGroup
}

// Open returns a proxy for a network. It opens no file or socket.
func Open(network config.Network, log hclog.Logger) (*Proxy, error) {
	p := &Proxy{
		network: network,
		log:     log.With("network", network.Name),
		roots:   sync.OnceValues(func() (*x509.CertPool, error) { return loadRoots(network.CAFile) }),
		lookup:  net.DefaultResolver.LookupNetIP,
		connect: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		slots:   make(chan struct{}, network.MaxConnections),
	}
	if len(network.Credentials) > 0 {
		var err error
		if p.authority, err = newAuthority(); err != nil {
			return nil, fmt.Errorf("make the sandbox's CA: %w", err)
		}
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.Narrow(schema.Egress{})
	return p, nil
}

// CA returns the PEM certificate that the sandbox must trust, or nil if the
// network has no credentials.
func (p *Proxy) CA() []byte {
	if p.authority == nil {
		return nil
	}
	return p.authority.pem
}

// Serve handles one connection from the sandbox until it ends, and closes it.
func (p *Proxy) Serve(conn net.Conn) {
	defer conn.Close()
	if !p.enter() {
		return
	}
	defer p.serving.Done()
	defer p.open.Add(-1)
	if p.open.Add(1) > int64(p.network.MaxConnections+maxWaiting) {
		return
	}
	c := &client{Proxy: p, ctx: p.narrowing.Load().ctx}
	c.takeSlot()
	defer c.freeSlot()
	c.serve(conn)
}

func (p *Proxy) enter() bool {
	p.closing.Lock()
	defer p.closing.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.serving.Add(1)
	return true
}

// Close ends every connection and waits for Serve to let go of them. Report
// still works afterwards.
func (p *Proxy) Close() {
	p.closing.Lock()
	p.cancel()
	p.closing.Unlock()
	p.serving.Wait()
}
