// Package tunnel makes a net.Conn of the calls that carry TCP to a session.
package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	partBytes = 256 << 10
	// keepAlive is how often a connection that sends nothing shows that it is still wanted.
	keepAlive = schema.MaxWaitMS * time.Millisecond / 2
	// lingering is how long what was written has to arrive after Close.
	lingering = 10 * time.Second
)

// Conn is a connection to a server in a session.
type Conn struct {
	// Each direction has a pipe, so that it can end by itself.
	net.Conn
	out net.Conn

	life context.Context
	// fail ends life, with the error that reads and writes then return.
	fail  context.CancelCauseFunc
	close func()
}

// Dial connects to a port. ctx bounds only that.
func Dial(ctx context.Context, to session.Connections, port int) (*Conn, error) {
	made, err := to.Connect(ctx, port)
	if err != nil {
		return nil, err
	}
	in, received := net.Pipe()
	out, unsent := net.Pipe()
	c, sent := &Conn{Conn: in, out: out}, make(chan struct{})
	c.life, c.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(c.life, func() { _, _ = received.Close(), unsent.Close() })
	go c.receive(to, made.ID, received)
	go c.send(to, made.ID, unsent, sent)
	c.close = sync.OnceFunc(func() {
		_, _ = in.Close(), out.Close()
		select {
		case <-sent:
		case <-time.After(lingering):
		}
		c.fail(net.ErrClosed)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lingering)
		defer cancel()
		_ = to.Disconnect(ctx, made.ID) // Else it expires.
	})
	return c, nil
}

func (c *Conn) receive(from session.Connections, id string, received net.Conn) {
	defer received.Close()
	for place := (schema.Reading{WaitMS: schema.MaxWaitMS}); ; {
		part, err := from.Receive(c.life, id, place)
		if err != nil {
			c.fail(err)
			return
		}
		if len(part.Bytes) > 0 {
			_, err = received.Write(part.Bytes)
		}
		if place.From = part.Next; err != nil || part.Closed {
			return
		}
	}
}

// send closes sent once all that was written has arrived, or never will.
func (c *Conn) send(to session.Connections, id string, unsent net.Conn, sent chan<- struct{}) {
	var part schema.Sending
	var failure error
	for buffer := make([]byte, partBytes); !part.Close && failure == nil; part.Offset += int64(len(part.Bytes)) {
		_ = unsent.SetReadDeadline(time.Now().Add(keepAlive))
		n, err := unsent.Read(buffer)
		part.Bytes, part.Close = buffer[:n], err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
		failure = to.Send(c.life, id, part)
	}
	// If the connection itself has ended, what the server has sent can still be read.
	if failure != nil && !wire.HasCode(failure, schema.CodeNotFound) && !wire.HasCode(failure, schema.CodeConflict) {
		c.fail(failure)
	}
	_ = unsent.Close()
	close(sent)
	for failure == nil {
		select {
		case <-time.After(keepAlive):
			failure = to.Send(c.life, id, schema.Sending{})
		case <-c.life.Done():
			return
		}
	}
}

// Read returns io.EOF only if the server has closed its direction.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) && c.life.Err() != nil {
		err = context.Cause(c.life)
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) { return c.out.Write(p) }

// CloseWrite tells the server that no more will be sent.
func (c *Conn) CloseWrite() error { return c.out.Close() }

// Close waits a moment for what was written to arrive.
func (c *Conn) Close() error {
	c.close()
	return nil
}

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.out.SetWriteDeadline(t) }

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
