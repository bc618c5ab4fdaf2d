package guest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandfleet/sandfleet/schema"
)

// Client calls the Runner of one sandbox, and believes nothing about the size
// of its answers. It is safe for concurrent use.
type Client struct{ mux *yamux.Session }

// NewClient takes over a tier's connection.
func NewClient(conn io.ReadWriteCloser) (*Client, error) {
	mux, err := yamux.Client(conn, muxConfig())
	return &Client{mux}, err
}

// Close hangs up, which fails every call in progress.
func (c *Client) Close() { _ = c.mux.Close() }

// Done is closed when either side has hung up.
func (c *Client) Done() <-chan struct{} { return c.mux.CloseChan() }

// Prepare has a fork of the template wait, with fresh random seeds, for the next program.
func (c *Client) Prepare(ctx context.Context, template Template) error {
	return c.do(ctx, call{Op: opPrepare, Template: template}, nil)
}

// Limit is Meter.Limit, for a guest that meters itself.
func (c *Client) Limit(ctx context.Context, limits schema.Limits) error {
	return c.do(ctx, call{Op: opLimit, Limits: &limits}, nil)
}

// Count is Meter.Count, for a guest that meters itself.
func (c *Client) Count(ctx context.Context) (counters Counters, err error) {
	err = c.do(ctx, call{Op: opCount}, &counters)
	return counters, err
}

// Reset kills every program, deletes every file and prepares the template again.
func (c *Client) Reset(ctx context.Context) error { return c.do(ctx, call{Op: opReset}, nil) }

// Forget ends the interpreter of a context, if it has one.
func (c *Client) Forget(ctx context.Context, name string) error {
	return c.do(ctx, call{Op: opForget, Context: name}, nil)
}

// Proxy opens a proxy port in the sandbox, and passes each connection to serve
// until the client closes. It returns the variables that point programs there.
func (c *Client) Proxy(ctx context.Context, ca []byte, serve func(net.Conn)) (env map[string]string, err error) {
	go func() {
		for {
			stream, err := c.mux.Accept()
			if err != nil {
				return
			}
			go serve(stream)
		}
	}()
	err = c.do(ctx, call{Op: opProxy, CA: ca}, &env)
	return env, err
}

// exchange is one call in progress.
type exchange struct {
	net.Conn
	ctx     context.Context
	unwatch func() bool
}

// begin sends a call, and with it any blobs that are small or that the runner reads at once.
func (c *Client) begin(ctx context.Context, request call, blobs ...[]byte) (*exchange, error) {
	var opening bytes.Buffer
	if err := writeJSON(&opening, kindCall, request); err != nil {
		return nil, err
	}
	for _, blob := range blobs {
		_ = writeBlob(&opening, bytes.NewReader(blob)) // a buffer never fails
	}
	stream, err := c.mux.Open()
	if err != nil {
		return nil, fmt.Errorf("call the guest: %w", err)
	}
	x := &exchange{Conn: stream, ctx: ctx}
	x.unwatch = context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Unix(1, 0)) })
	if _, err := x.Write(opening.Bytes()); err != nil {
		x.end()
		return nil, x.explain(err)
	}
	return x, nil
}

func (x *exchange) end() {
	x.unwatch()
	_ = x.Close()
}

func (x *exchange) explain(err error) error {
	return cmp.Or(x.ctx.Err(), fmt.Errorf("lost the guest: %w", err))
}

func (x *exchange) next() (kind, []byte, error) {
	k, payload, err := readFrame(x)
	if err != nil {
		return 0, nil, x.explain(err)
	}
	return k, payload, nil
}

// expect reads a frame of one kind into reply, which may be nil.
func (x *exchange) expect(want kind, reply any) error {
	k, payload, err := x.next()
	switch {
	case err != nil:
		return err
	case k != want:
		return unexpected(k, payload)
	case reply == nil:
		return nil
	}
	return json.Unmarshal(payload, reply)
}

func (c *Client) do(ctx context.Context, request call, reply any, blobs ...[]byte) error {
	x, err := c.begin(ctx, request, blobs...)
	if err != nil {
		return err
	}
	defer x.end()
	return x.expect(kindReply, reply)
}
