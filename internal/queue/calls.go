package queue

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// A call carries one stream of bytes to a worker and then one back. The caller
// drives it in numbered turns, each a request and its answer with at most one
// slice in either. So a small call is one round trip, a large one holds one
// slice at a time, and a turn whose answer was lost can be repeated.
type (
	turn struct {
		Call string `json:"call"`
		N    int    `json:"n,omitempty"`
		// Preface comes with the first turn.
		Preface Preface `json:"preface,omitzero"`
		// Alive says that the caller shows itself at every Heartbeat, in a turn or else with an N of -1.
		Alive bool `json:"alive,omitempty"`
		// More says that input follows. Interrupt and Drop take no turn.
		More      bool `json:"more,omitempty"`
		Interrupt bool `json:"interrupt,omitempty"`
		Drop      bool `json:"drop,omitempty"`
	}
	turnAnswer struct {
		Done    bool `json:"done,omitempty"`
		Unknown bool `json:"unknown,omitempty"`
	}
)

// Preface lets a worker find room for a call before it reads any. An earlier release sends none.
type Preface struct {
	Tenant string `json:"tenant,omitempty"`
	// Bytes is how much of the input must be held at once.
	Bytes int64 `json:"bytes,omitempty"`
}

const (
	// turnTimeout is how long a caller repeats a turn that gets no answer.
	turnTimeout = 20 * time.Second
	// reconnectGrace is how long a worker may be off NATS, as when it changes servers,
	// before its callers take it for dead.
	reconnectGrace = 3 * time.Second
)

var (
	// ErrWorkerGone means that the called worker has died.
	ErrWorkerGone = errors.New("the worker is gone")

	errCallDropped = errors.New("the worker gave up on the call, which stood still for too long")
)

// Calls carries calls from dispatchers to one worker each.
type Calls struct{ peers *peers }

// Callee is a worker instance, as reached on one of its tiers.
type Callee struct {
	Tier     schema.Tier
	Instance string
	// Gone reports whether it is known to be dead.
	Gone func() bool
}

// Call is the caller's end. Reading it sends the input and yields the output.
type Call struct {
	ctx      context.Context
	peers    *peers
	to       Callee
	id       string
	preface  Preface
	pulse    *time.Timer
	closed   atomic.Bool
	turns    int
	input    io.Reader
	slice    bytes.Buffer
	output   []byte
	done     bool
	lastSize int
	sent     bool
}

// Start returns a call that lasts at most as long as ctx. An error from input
// comes back from Read as it is.
func (c Calls) Start(ctx context.Context, to Callee, preface Preface, input io.Reader) *Call {
	call := &Call{ctx: ctx, peers: c.peers, to: to, id: randomHex(24), preface: preface, input: input}
	call.pulse = time.AfterFunc(math.MaxInt64, call.showLife)
	call.pulse.Reset(Heartbeat)
	return call
}

// showLife covers the time in which the caller waits for its own caller, and takes no turn.
func (c *Call) showLife() {
	if !c.closed.Load() {
		_ = c.peers.nc.Publish(c.subject(), pack(turn{Call: c.id, N: -1, Alive: true}, nil))
		c.pulse.Reset(Heartbeat)
	}
}

func (c *Call) subject() string { return subject("calls", c.to.Tier, c.to.Instance) }

func (c *Call) Read(p []byte) (int, error) {
	for len(c.output) == 0 {
		if c.done {
			return 0, io.EOF
		}
		if err := c.takeTurn(); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.output)
	c.output = c.output[n:]
	return n, nil
}

func (c *Call) takeTurn() error {
	c.slice.Reset()
	if c.input != nil {
		if _, err := io.CopyN(&c.slice, c.input, int64(c.peers.sliceBytes())); err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
			c.input = nil
		} else if err != nil {
			return err
		}
	}
	data, err := c.send(pack(turn{Call: c.id, N: c.turns, Preface: c.preface, Alive: true, More: c.input != nil}, c.slice.Bytes()))
	if err != nil {
		return err
	}
	var answer turnAnswer
	if c.output, err = unpack(data, &answer); err != nil {
		return err
	}
	if answer.Unknown {
		return errCallDropped
	}
	c.turns, c.preface = c.turns+1, Preface{}
	c.done, c.lastSize = answer.Done, len(data)
	return nil
}

func (c *Call) send(data []byte) ([]byte, error) {
	var absentSince time.Time
	for start := time.Now(); ; {
		answer, err := c.peers.request(c.ctx, c.to.Tier, c.subject(), data, 2*Heartbeat)
		c.sent = c.sent || !errors.Is(err, nats.ErrNoResponders) && !errors.Is(err, nats.ErrReconnectBufExceeded)
		if err == nil || c.ctx.Err() != nil {
			return answer, err
		}
		if !errors.Is(err, nats.ErrNoResponders) {
			absentSince = time.Time{}
		} else if absentSince.IsZero() {
			absentSince = time.Now()
		}
		if c.to.Gone() || !absentSince.IsZero() && time.Since(absentSince) > reconnectGrace {
			return nil, ErrWorkerGone
		}
		if time.Since(start) > turnTimeout || !Sleep(c.ctx, retryPause) {
			return nil, err
		}
	}
}

// Sent reports whether any of the call may have reached the worker.
func (c *Call) Sent() bool { return c.sent }

// Interrupt ends the context of the worker's handler, whose output still
// arrives. It may be called during a Read.
func (c *Call) Interrupt() {
	_ = c.peers.nc.Publish(c.subject(), pack(turn{Call: c.id, Interrupt: true}, nil))
}

// Close lets the worker free the call, and ends it if it has not ended.
func (c *Call) Close() {
	c.closed.Store(true)
	c.pulse.Stop()
	// A small last answer is not worth a message: the worker drops it in time.
	if !c.done || c.lastSize > 4<<10 {
		_ = c.peers.nc.Publish(c.subject(), pack(turn{Call: c.id, Drop: true}, nil))
	}
}
