package queue

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// abandoned is how long a call may go without a turn before it is ended.
const abandoned = 2 * time.Minute

// CallHandler serves one call. What it returns ends the output. Writing blocks
// while the caller is a slice behind.
type CallHandler func(ctx context.Context, input io.Reader, output io.Writer) []byte

// OnCall serves the calls to an instance's tier, each in a goroutine.
func (q *Queue) OnCall(tier schema.Tier, instance string, handle CallHandler) error {
	var calls sync.Map
	return listen(q, subject("calls", tier, instance), func(msg *nats.Msg, t turn) {
		known, ok := calls.Load(t.Call)
		c, _ := known.(*served)
		switch {
		case !ok && t.N == 0 && !t.Drop && !t.Interrupt:
			c = newServed(q.sliceBytes(), func() { calls.Delete(t.Call) })
			calls.Store(t.Call, c)
			c.start(handle, msg.Data, t.More)
		case !ok:
			q.answer(tier, msg, pack(turnAnswer{Unknown: true}, nil))
			return
		case t.Interrupt:
			c.interrupt()
			return
		case t.Drop:
			c.drop()
			return
		}
		go func() { q.answer(tier, msg, c.takeTurn(t, msg.Data)) }()
	})
}

// served is the worker's end of a call.
type served struct {
	slice     int
	interrupt context.CancelFunc
	input     *io.PipeWriter
	expiry    *time.Timer
	// readable and writable wake a waiting turn and a waiting handler.
	readable, writable chan struct{}

	turning sync.Mutex
	turns   int

	mu                sync.Mutex
	output            []byte
	answer            []byte // the last turn's, in case it is repeated
	finished, dropped bool
}

func newServed(slice int, forget func()) *served {
	c := &served{slice: slice, readable: make(chan struct{}, 1), writable: make(chan struct{}, 1)}
	c.expiry = time.AfterFunc(abandoned, func() {
		c.drop()
		c.expiry.Stop()
		forget()
	})
	return c
}

func (c *served) start(handle CallHandler, first []byte, more bool) {
	ctx, cancel := context.WithCancel(context.Background())
	rest, input := io.Pipe()
	c.mu.Lock()
	c.interrupt, c.input = cancel, input
	c.mu.Unlock()
	if !more {
		input.Close()
	}
	go func() {
		defer cancel()
		last := handle(ctx, io.MultiReader(bytes.NewReader(first), rest), c)
		rest.Close()
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.dropped {
			c.output = append(c.output, last...)
		}
		c.finished = true
		signal(c.readable)
	}()
}

func (c *served) Write(p []byte) (int, error) {
	for {
		c.mu.Lock()
		dropped, fits := c.dropped, len(c.output) < c.slice
		if fits && !dropped {
			c.output = append(c.output, p...)
		}
		c.mu.Unlock()
		if dropped {
			return 0, io.ErrClosedPipe
		}
		if fits {
			signal(c.readable)
			return len(p), nil
		}
		<-c.writable
	}
}

func (c *served) takeTurn(t turn, slice []byte) []byte {
	c.turning.Lock()
	defer c.turning.Unlock()
	if t.N == c.turns {
		c.turns++
		c.expiry.Reset(abandoned)
		if t.N > 0 && len(slice) > 0 {
			_, _ = c.input.Write(slice) // It fails if the handler has returned, and the output says why.
		}
		if !t.More {
			c.input.Close()
			c.awaitOutput()
		}
		c.nextAnswer()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped || t.N != c.turns-1 {
		return pack(turnAnswer{Unknown: true}, nil)
	}
	return c.answer
}

// awaitOutput returns within a Pulse, which shows the caller that the worker lives.
func (c *served) awaitOutput() {
	for pulse := time.After(Pulse); ; {
		c.mu.Lock()
		ready := len(c.output) > 0 || c.finished
		c.mu.Unlock()
		if ready {
			return
		}
		select {
		case <-c.readable:
		case <-pulse:
			return
		}
	}
}

func (c *served) nextAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := min(len(c.output), c.slice)
	done := c.finished && n == len(c.output)
	c.answer = pack(turnAnswer{Done: done}, c.output[:n])
	if c.output = c.output[n:]; len(c.output) == 0 {
		c.output = nil
	}
	if done {
		c.expiry.Reset(callPatience + callTimeout)
	}
	signal(c.writable)
}

// drop frees the call's data. The call itself is remembered a while longer, so
// that a late repeat of its first turn does not start it again.
func (c *served) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropped, c.output, c.answer = true, nil, nil
	c.interrupt()
	c.input.CloseWithError(io.ErrUnexpectedEOF)
	c.expiry.Reset(callPatience)
	signal(c.writable)
}
