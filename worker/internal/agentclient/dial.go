package agentclient

import (
	"context"
	"io"
	"net"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Dial connects to a loopback address and port inside the sandbox. ctx bounds only the connecting.
func (c *Client) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := c.connectBy(ctx, &pb.Call{Op: &pb.Call_Connect{Connect: address}})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Tunnel is Dial for a caller from outside, who may reach any port but the proxy's.
func (c *Client) Tunnel(ctx context.Context, port int) (Tunnel, error) {
	if err := c.needs(interactive); err != nil {
		return Tunnel{}, err
	}
	conn, err := c.connectBy(ctx, &pb.Call{Op: &pb.Call_Tunnel{Tunnel: uint32(port)}})
	if err != nil {
		return Tunnel{}, err
	}
	return Tunnel{conn.ReadBlob(), conn, conn.Stream}, nil
}

func (c *Client) connectBy(ctx context.Context, call *pb.Call) (socket, error) {
	x, err := c.begin(ctx, call)
	if err != nil {
		return socket{}, err
	}
	if _, err = x.next(); err == nil && !x.unwatch() {
		err = ctx.Err()
	}
	if err != nil {
		x.end()
		return socket{}, err
	}
	return socket{x.Stream}, nil
}

// socket closes as one does. A stream's own Close would leave a Read waiting.
type socket struct{ *pb.Stream }

func (s socket) Close() error {
	_ = s.SetDeadline(pb.LongAgo)
	return s.Stream.Close()
}

// Tunnel is a connection to a server in the sandbox. Reading it gives io.EOF only if the server has closed it.
type Tunnel struct {
	io.Reader
	io.Closer
	stream *pb.Stream
}

// Send passes on data, and with last set closes this direction afterwards.
func (t Tunnel) Send(data []byte, last bool) error {
	frames := pb.Blob(data)
	if !last {
		frames = frames[:len(frames)-1]
	}
	return t.stream.Send(frames...)
}
