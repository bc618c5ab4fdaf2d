package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/internal/config"
)

const connectTimeout = 10 * time.Second

// dial is the only way out. It applies every rule on hosts and addresses.
func (p *Proxy) dial(ctx context.Context, target config.Endpoint) (*upstream, error) {
	rules := p.narrowing.Load()
	denied := refused(http.StatusForbidden, "%s is denied by the session's own egress rules", target)
	if rules.Excludes(target.Host) { // A lookup could carry data out.
		return nil, denied
	}
	addrs, err := p.addresses(ctx, target)
	if err != nil {
		return nil, err
	}
	if addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !rules.Permits(target.Host, addr) }); len(addrs) == 0 {
		return nil, denied
	}
	for _, addr := range addrs {
		var conn net.Conn
		if conn, err = p.connect(ctx, "tcp", config.AddrEndpoint(addr, target.Port).String()); err == nil {
			p.ledger.contacted(target.String())
			return &upstream{Conn: conn, proxy: p, target: target}, nil
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return nil, failed("cannot connect to %s: %v", target, errno)
	}
	return nil, failed("cannot connect to %s: no answer in time", target)
}

// afford refuses if the network's byte cap has no room for n more.
func (p *Proxy) afford(n int64) error {
	if n > p.network.MaxBytes-p.bytes.Load() {
		return refused(http.StatusForbidden, "this would pass max_bytes of network %q, %d for each job or session", p.network.Name, p.network.MaxBytes)
	}
	return nil
}

// upstream is a connection to a host, charged to the byte cap.
type upstream struct {
	net.Conn
	proxy  *Proxy
	target config.Endpoint
}

func (u *upstream) Read(b []byte) (int, error) {
	n, err := u.Conn.Read(b)
	if over := u.charge(n); over != nil {
		return 0, over
	}
	return n, err
}

func (u *upstream) Write(b []byte) (int, error) {
	if over := u.charge(len(b)); over != nil {
		return 0, over
	}
	return u.Conn.Write(b)
}

func (u *upstream) charge(n int) error {
	if n == 0 || u.proxy.bytes.Add(int64(n)) <= u.proxy.network.MaxBytes {
		return nil
	}
	u.proxy.ledger.refused(u.target.String())
	return u.proxy.afford(1)
}

// CloseWrite passes on the end of the program's half of a tunnel.
func (u *upstream) CloseWrite() error { return closeWrite(u.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(halfCloser); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
