package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// connect joins the call's stream to a server inside the sandbox.
func (a *Agent) connect(c call, address string) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil || !target.Addr().IsLoopback() {
		return schema.Errorf(schema.CodeInvalidRequest, "%q is not a loopback address and a port", address)
	}
	conn, err := a.dial(c.ctx, target)
	if err != nil {
		return schema.Errorf(schema.CodeNotFound, "cannot connect to %s in the sandbox: %v", target, err)
	}
	defer conn.Close()
	defer context.AfterFunc(c.ctx, func() { _ = conn.Close() })()
	if c.Send(pb.Done()) == nil {
		join(conn, c.Stream)
	}
	return nil
}

func (a *Agent) dial(ctx context.Context, target netip.AddrPort) (net.Conn, error) {
	ip, port := target.Addr().Unmap(), int(target.Port())
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: ip.As16(), Port: port})
	if ip.Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	fd, err := a.wall.Socket(ctx, family)
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(fd, true)
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	raw, _ := file.SyscallConn() // fails only for a nil file
	_ = file.SetWriteDeadline(time.Now().Add(30 * time.Second))
	waited := raw.Write(func(uintptr) bool {
		err = unix.Connect(fd, address)
		return !errors.Is(err, syscall.EINPROGRESS) && !errors.Is(err, syscall.EALREADY)
	})
	if errors.Is(err, syscall.EISCONN) {
		err = nil
	}
	if err := errors.Join(err, waited); err != nil {
		return nil, err
	}
	return net.FileConn(file)
}

// tunnel is connect for callers from outside, who may close each direction by itself.
func (a *Agent) tunnel(c call, port uint16) error {
	a.mu.Lock()
	// The proxy's port would lend them the sandbox's network and its credentials.
	isProxy := a.listener != nil && a.listener.Addr().(*net.TCPAddr).Port == int(port)
	a.mu.Unlock()
	if isProxy {
		return schema.Errorf(schema.CodeForbidden, "port %d is the sandbox's own way out; name a server's", port)
	}
	conn, err := a.dial(c.ctx, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
	if err != nil {
		conn, err = a.dial(c.ctx, netip.AddrPortFrom(netip.IPv6Loopback(), port))
	}
	if err != nil {
		return &schema.Error{Code: schema.CodeConflict, Field: "port", Message: fmt.Sprintf("nothing listens on port %d in the session; start the server first", port)}
	}
	defer conn.Close()
	defer context.AfterFunc(c.ctx, func() { _ = conn.Close() })()
	if c.Send(pb.Done()) != nil {
		return nil
	}
	go func() {
		if err := c.SendBlob(conn); err != nil {
			_ = c.Send(pb.Fail(err))
		}
	}()
	if _, err := io.Copy(conn, c.ReadBlob()); err == nil {
		_ = conn.(*net.TCPConn).CloseWrite()
	}
	c.awaitHangUp()
	_ = c.SetWriteDeadline(pb.LongAgo)
	return nil
}
