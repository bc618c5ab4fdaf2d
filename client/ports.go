package client

import (
	"context"
	"net"

	"github.com/sandfleet/sandfleet/internal/tunnel"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Port returns the address at which a browser reaches an HTTP server in the session.
func (s *Session) Port(ctx context.Context, port int) (schema.Port, error) {
	return askWith[schema.Port](ctx, s.client, call{op: wire.OpSessionPort, id: s.id, repeatable: true}, schema.PortRequest{Port: port})
}

// Conn is a TCP connection to a server in a session. It ends if the session pauses or moves.
type Conn interface {
	net.Conn
	// CloseWrite tells the server that no more will be sent.
	CloseWrite() error
}

// Dial connects to a port on the session's loopback. ctx bounds only that.
func (s *Session) Dial(ctx context.Context, port int) (Conn, error) {
	conn, err := tunnel.Dial(ctx, connections{s}, port)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// connections makes the calls of a tunnel. One that is opened twice expires.
type connections struct{ s *Session }

func (c connections) call(op wire.Op, id string) call {
	return call{op: op, id: c.s.id, item: item{Connection: id}, repeatable: true}
}

func (c connections) Connect(ctx context.Context, port int) (schema.Connection, error) {
	return askWith[schema.Connection](ctx, c.s.client, c.call(wire.OpConnectionOpen, ""), schema.PortRequest{Port: port})
}

func (c connections) Send(ctx context.Context, id string, part schema.Sending) error {
	return c.s.client.tell(ctx, c.call(wire.OpConnectionSend, id), part)
}

func (c connections) Receive(ctx context.Context, id string, from schema.Reading) (schema.Received, error) {
	call := c.call(wire.OpConnectionReceive, id)
	call.reading = from
	return ask[schema.Received](ctx, c.s.client, call)
}

func (c connections) Disconnect(ctx context.Context, id string) error {
	_, err := c.s.client.do(ctx, c.call(wire.OpConnectionClose, id))
	return err
}
