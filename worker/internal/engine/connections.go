package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const (
	mostConnections = 256
	// abandonedAfter is how long a connection lasts with no call.
	abandonedAfter = 2 * schema.MaxWaitMS * time.Millisecond
)

var errNoConnection = schema.Errorf(schema.CodeNotFound, "the session has no such connection; it was closed or left unused, or the session has paused or moved")

// connections holds a session's, by id.
type connections struct {
	mu   sync.Mutex
	open map[string]*connection
}

// connection remembers enough of a tunnel for each call to be repeated.
type connection struct {
	tunnel agentclient.Tunnel
	expiry *time.Timer
	// parts gets what the server sends, and is closed after failure is set.
	parts   chan []byte
	failure error
	closed  chan struct{}

	// Each of these holds a value while a call has the fields beneath it.
	receiving chan struct{}
	latest    []byte
	received  uint64

	sending chan struct{}
	sent    int64
	// unsendable is why nothing more can be sent.
	unsendable error
}

// Connect implements session.Connections.
func (s *Session) Connect(ctx context.Context, port int) (schema.Connection, error) {
	s.box.changes.touch()
	tunnel, err := s.box.agent.Tunnel(ctx, port)
	if err != nil {
		return schema.Connection{}, s.explain(err)
	}
	all := &s.box.connections
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.open) >= mostConnections {
		_ = tunnel.Close()
		return schema.Connection{}, &schema.Error{
			Code: schema.CodeQueueFull, RetryAfter: time.Second, Message: "a session has at most " + strconv.Itoa(mostConnections) + " connections from outside; close one",
		}
	}
	id := rand.Text()
	c := &connection{tunnel: tunnel, parts: make(chan []byte), closed: make(chan struct{}), receiving: make(chan struct{}, 1), sending: make(chan struct{}, 1)}
	c.expiry = time.AfterFunc(abandonedAfter, func() { _ = all.close(id) })
	if all.open == nil {
		all.open = map[string]*connection{}
	}
	all.open[id] = c
	go c.read()
	return schema.Connection{ID: id}, nil
}

func (c *connection) read() {
	defer close(c.parts)
	for buffer := make([]byte, pb.ReadBytes); c.failure == nil; {
		var n int
		if n, c.failure = c.tunnel.Read(buffer); n > 0 {
			select {
			case c.parts <- slices.Clone(buffer[:n]):
			case <-c.closed:
				c.failure = errNoConnection
			}
		}
	}
}

func (all *connections) find(id string) (*connection, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	c := all.open[id]
	if c == nil {
		return nil, errNoConnection
	}
	c.expiry.Reset(abandonedAfter)
	return c, nil
}

func (all *connections) close(id string) error {
	all.mu.Lock()
	c := all.open[id]
	delete(all.open, id)
	all.mu.Unlock()
	if c == nil {
		return errNoConnection
	}
	c.expiry.Stop()
	close(c.closed)
	return c.tunnel.Close()
}

func (all *connections) any() bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.open) > 0
}

func (all *connections) closeAll() {
	all.mu.Lock()
	ids := slices.Collect(maps.Keys(all.open))
	all.mu.Unlock()
	for _, id := range ids {
		_ = all.close(id)
	}
}

// Disconnect implements session.Connections.
func (s *Session) Disconnect(_ context.Context, id string) error { return s.box.connections.close(id) }

func take(ctx context.Context, turn chan<- struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Receive implements session.Connections.
func (s *Session) Receive(ctx context.Context, id string, from schema.Reading) (out schema.Received, err error) {
	place, err := parsePlace(from.From)
	if err != nil {
		return out, err
	}
	c, err := s.box.connections.find(id)
	if err == nil {
		err = take(ctx, c.receiving)
	}
	if err != nil {
		return out, err
	}
	defer func() { <-c.receiving }()
	switch place {
	case c.received:
		out.Closed, err = c.next(ctx, waitOf(from))
	case c.received - uint64(len(c.latest)):
	default:
		return out, errPlace
	}
	out.Bytes, out.Next = c.latest, strconv.FormatUint(c.received, 10)
	return out, s.explain(err)
}

func (c *connection) next(ctx context.Context, wait time.Duration) (closed bool, err error) {
	c.latest = nil
	select {
	case part, open := <-c.parts:
		if !open && !errors.Is(c.failure, io.EOF) {
			return false, schema.Errorf(schema.CodeConflict, "the connection broke: the server reset it, or it was closed")
		}
		c.latest, c.received = part, c.received+uint64(len(part))
		return !open, nil
	case <-time.After(max(wait, time.Millisecond)):
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// Send implements session.Connections. If ctx ends first, the data is still sent.
func (s *Session) Send(ctx context.Context, id string, part schema.Sending) error {
	s.box.changes.touch()
	c, err := s.box.connections.find(id)
	if err == nil {
		err = take(ctx, c.sending)
	}
	if err != nil {
		return err
	}
	sent := make(chan error, 1)
	go func() {
		defer func() { <-c.sending }()
		sent <- c.send(part)
	}()
	for {
		select {
		case err := <-sent:
			return s.explain(err)
		case <-time.After(abandonedAfter / 2):
			c.expiry.Reset(abandonedAfter)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

var errSendingClosed = schema.Errorf(schema.CodeConflict, "the connection's input has been closed")

func (c *connection) send(part schema.Sending) error {
	data, repeated := part.Data(), c.sent-part.Offset
	if part.Offset < 0 || repeated < 0 {
		return &schema.Error{Code: schema.CodeInvalidRequest, Field: "offset", Message: fmt.Sprintf("offset is %d, but %d bytes have been sent", part.Offset, c.sent)}
	}
	data = data[min(repeated, int64(len(data))):]
	switch {
	case len(data) == 0 && (!part.Close || errors.Is(c.unsendable, errSendingClosed)):
	case c.unsendable != nil:
		return c.unsendable
	case c.tunnel.Send(data, part.Close) != nil:
		c.unsendable = errNoConnection
		return c.unsendable
	case part.Close:
		c.unsendable = errSendingClosed
	}
	c.sent += int64(len(data))
	return nil
}
