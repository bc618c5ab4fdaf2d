// Package agentclient is the host's side of agentproto. It believes nothing
// about the size of an agent's answers.
package agentclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// reconnecting is how long an agent has to answer a new connection.
const reconnecting = 2 * time.Minute

// Dialer makes a new connection to an agent.
type Dialer func(context.Context) (pb.Mux, error)

// Client calls the agent of one sandbox. When its connection breaks it makes
// another, and programs' output goes on from where it was. Any other call in
// progress fails. It is safe for concurrent use.
type Client struct {
	dial Dialer
	// life ends with Close, or once the agent cannot be reached.
	life    context.Context
	end     context.CancelFunc
	watched chan struct{}
	lastID  atomic.Uint64

	mu   sync.Mutex
	link *link
	// proxy is what Proxy was given, for each new connection.
	proxy *proxy
}

// link is one connection.
type link struct {
	pb.Mux
	// replaced is closed once the client has another, or has given up.
	replaced chan struct{}
	// version is the agent's.
	version uint32
}

type proxy struct {
	ca    []byte
	serve func(net.Conn)
}

// Connect returns a client once the agent has answered. ctx bounds only that.
func Connect(ctx context.Context, dial Dialer) (*Client, error) {
	c := &Client{dial: dial, watched: make(chan struct{})}
	var err error
	if c.link, err = c.connect(ctx); err != nil {
		return nil, err
	}
	// Ids only grow, even if another client has been here before.
	c.lastID.Store(uint64(time.Now().UnixMicro()))
	c.life, c.end = context.WithCancel(context.Background())
	go c.watch()
	return c, nil
}

func (c *Client) connect(ctx context.Context) (*link, error) {
	mux, err := c.dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to the agent: %w", err)
	}
	l := &link{Mux: mux, replaced: make(chan struct{})}
	defer context.AfterFunc(ctx, func() { _ = mux.Close() })()
	answer, err := l.greet(ctx)
	if l.version = answer.GetHello().GetVersion(); err == nil && l.version == 0 {
		err = answer.Unexpected()
	}
	if err != nil {
		_ = mux.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return l, nil
}

func (l *link) greet(ctx context.Context) (*pb.Frame, error) {
	return l.ask(ctx, &pb.Call{Op: &pb.Call_Hello{Hello: &pb.Hello{Version: pb.Version}}})
}

// watch replaces each connection that breaks.
func (c *Client) watch() {
	defer close(c.watched)
	for old := c.current(); c.life.Err() == nil; old = c.current() {
		select {
		case <-old.CloseChan():
		case <-c.life.Done():
		}
		_ = old.Close()
		if c.life.Err() == nil && c.reconnect() != nil {
			c.end()
		}
		close(old.replaced)
	}
	if last := c.current(); !last.IsClosed() {
		_ = last.Close()
	}
}

func (c *Client) reconnect() error {
	ctx, cancel := context.WithTimeout(c.life, reconnecting)
	defer cancel()
	l, err := c.connect(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	p := c.proxy
	c.mu.Unlock()
	if p != nil {
		_, err = l.openProxy(ctx, p)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link = l
	return err
}

func (c *Client) current() *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link
}

// Close hangs up for good, which fails every call in progress.
func (c *Client) Close() {
	c.end()
	<-c.watched
}

// Done is closed after Close, or once the agent has gone.
func (c *Client) Done() <-chan struct{} { return c.life.Done() }

var errGone = errors.New("the agent has gone")

// awaitNext returns once a broken connection has been replaced, or the agent is known to be gone.
func (c *Client) awaitNext(ctx context.Context, broken *link) error {
	select {
	case <-broken.replaced:
	case <-c.life.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.life.Err() != nil {
		return errGone
	}
	return nil
}

// interactive is the version that brought terminals, tunnels, watches and metadata, and timed the one that brought deadlines.
const interactive, timed = 5, 6

// KeepsDeadlines reports whether the agent heeds a program's deadline. One from an older snapshot does not.
func (c *Client) KeepsDeadlines() bool { return c.needs(timed) == nil }

var errOld = schema.Errorf(schema.CodeConflict, "the session's sandbox was started by an earlier release, which cannot do this; pause it without its memory, or create another")

// needs refuses what an agent from an older snapshot would not know, or would ignore.
func (c *Client) needs(version uint32) error {
	if c.current().version < version {
		return errOld
	}
	return nil
}

// askNew makes a call that came with a version, and has one frame for an answer.
func (c *Client) askNew(ctx context.Context, version uint32, call *pb.Call) (*pb.Frame, error) {
	if err := c.needs(version); err != nil {
		return nil, err
	}
	return only(c.begin(ctx, call))
}
