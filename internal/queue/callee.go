package queue

import (
	"bytes"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// silenceTimeout is how long a caller may give no sign of life before its call is ended.
	// That is enough for it to notice a frozen NATS server, and reach another.
	silenceTimeout = Lease + 2*Heartbeat
	// idleCallTimeout is that for a caller of an earlier release, whose only signs are its turns.
	idleCallTimeout = 2 * time.Minute
)

// served is the worker's end of a call.
type served struct {
	slice     int
	interrupt context.CancelFunc
	input     *io.PipeWriter
	expiry    *time.Timer
	patience  time.Duration
	// readable and writable wake a waiting turn and a waiting handler.
	readable, writable chan struct{}

	turning sync.Mutex
	turns   int

	mu                          sync.Mutex
	output                      []byte
	answer                      []byte // the last turn's, in case it is repeated
	finished, dropped, answered bool
}

func newServed(conn *Conn, first turn, forget func()) *served {
	c := &served{slice: conn.sliceBytes(), patience: idleCallTimeout, readable: make(chan struct{}, 1), writable: make(chan struct{}, 1)}
	if first.Alive {
		c.patience = silenceTimeout
	}
	var connection atomic.Uint64
	connection.Store(conn.Connections())
	c.expiry = time.AfterFunc(c.patience, func() {
		// The silence may have been this worker's own.
		if now := conn.Connections(); (connection.Swap(now) != now || !conn.Connected()) && c.heard() {
			return
		}
		c.drop()
		c.expiry.Stop()
		forget()
	})
	return c
}

// heard puts off the end of a call, unless that has come.
func (c *served) heard() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	open := !c.answered && !c.dropped
	if open {
		c.expiry.Reset(c.patience)
	}
	return open
}

func (c *served) start(handle CallHandler, t turn, first []byte) {
	ctx, cancel := context.WithCancel(context.Background())
	rest, input := io.Pipe()
	c.mu.Lock()
	c.interrupt, c.input = cancel, input
	c.mu.Unlock()
	if !t.More {
		input.Close()
	}
	go func() {
		defer cancel()
		last := handle(ctx, t.Preface, io.MultiReader(bytes.NewReader(first), rest), c)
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

// awaitOutput returns within a Heartbeat, which shows the caller that the worker lives.
func (c *served) awaitOutput() {
	for limit := time.After(Heartbeat); ; {
		c.mu.Lock()
		ready := len(c.output) > 0 || c.finished
		c.mu.Unlock()
		if ready {
			return
		}
		select {
		case <-c.readable:
		case <-limit:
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
	if c.answered = done; done {
		c.expiry.Reset(turnTimeout + requestTimeout)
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
	c.expiry.Reset(turnTimeout)
	signal(c.writable)
}

// over reports whether the caller has been given all that it will get.
func (c *served) over() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answered || c.dropped
}
