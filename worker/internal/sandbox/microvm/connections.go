package microvm

import (
	"context"
	"io"
	"net"
	"sync"
)

// connections are those that are open to one guest, so that a pause can end them all.
type connections struct {
	// turn holds a value while one is being made, and while the guest is paused.
	turn chan struct{}
	open sync.Map
}

func newConnections() *connections { return &connections{turn: make(chan struct{}, 1)} }

func (c *connections) add(ctx context.Context, dial func(context.Context) (net.Conn, error)) (io.ReadWriteCloser, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	c.open.Store(conn, nil)
	return connection{conn, c}, nil
}

// hold makes add wait until closeAndRelease.
func (c *connections) hold() { c.turn <- struct{}{} }

func (c *connections) closeAndRelease() {
	for conn := range c.open.Range {
		_ = connection{conn.(net.Conn), c}.Close()
	}
	<-c.turn
}

type connection struct {
	net.Conn
	among *connections
}

func (c connection) Close() error {
	c.among.open.Delete(c.Conn)
	return c.Conn.Close()
}
