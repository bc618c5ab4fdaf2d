package relay

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// interruptGrace is how long an interrupted cell has to hand in its result.
const interruptGrace = 15 * time.Second

// answerWait is how long an answer waits for room here, while its worker holds it.
const answerWait = 5 * time.Minute

// bulky holds the operations whose answers can be of any size, and stay on the caller's claim.
// The others' are parts of a stream, each dropped before the next.
var bulky = map[string]bool{"exec": true, "list": true, "commands": true, "running": true}

// Client reaches one session. Every error is or wraps a *schema.Error, is the context's,
// or is that of a reader or writer that the caller passed.
type Client struct {
	Calls queue.Calls
	Ref   queue.SessionRef
	// Gone reports whether a worker instance is known to be dead.
	Gone func(instance string) bool
	// Err, if set, is the answer to every call.
	Err error
	// Route, if set, takes the place of Ref's instance. It calls try with the
	// session's owner, and may do so again after an *Absent that was not begun.
	Route func(ctx context.Context, try func(instance string) error) error

	user schema.User
}

// streams are the parts of a call that are not JSON.
type streams struct {
	content io.Reader
	data    io.Writer
	emit    func(schema.Event)
}

// callerError is a failure of the caller's own reader or writer.
type callerError struct{ error }

type callerReader struct{ io.Reader }

func (r callerReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		err = callerError{err}
	}
	return n, err
}

func call[Value any](ctx context.Context, c Client, a args, s streams) (value Value, err error) {
	if c.Err != nil {
		return value, c.Err
	}
	if err := ctx.Err(); err != nil {
		return value, err
	}
	a.Tenant, a.Session, a.Trace, a.Stream = c.Ref.Tenant, c.Ref.ID, wire.TraceHeaders(ctx), s.emit != nil
	a.User = c.user
	line, err := a.encode()
	if err != nil {
		return value, wire.Refusal(err)
	}
	content, data := &replayer{rest: callerReader{s.content}}, &tally{Writer: s.data}
	if s.data != nil {
		s.data = data
	}
	preface := queue.Preface{Tenant: a.Tenant, Bytes: line.Size()}
	try := func(instance string) (err error) {
		input := line.Reader()
		if s.content != nil {
			input = io.MultiReader(input, content.fromStart())
		}
		value, err = exchange[Value](ctx, c, instance, a.Op, preface, input, s)
		if absent, ok := errors.AsType[*Absent](err); ok {
			absent.Begun = absent.Begun && !repeatable[a.Op] || content.spent || data.used
		}
		return err
	}
	if c.Route != nil {
		err = c.Route(ctx, try)
	} else {
		err = try(c.Ref.Instance)
	}
	return value, err
}

func exchange[Value any](ctx context.Context, c Client, instance, op string, preface queue.Preface, input io.Reader, s streams) (Value, error) {
	lasting, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	link := c.Calls.Start(lasting, queue.Callee{Tier: c.Ref.Tier, Instance: instance, Gone: func() bool { return c.Gone(instance) }}, preface, input)
	defer link.Close()
	defer context.AfterFunc(ctx, func() {
		if op == "exec" {
			link.Interrupt()
			queue.Sleep(lasting, interruptGrace)
		}
		hangUp()
	})()
	value, err := receive[Value](bufio.NewReader(link), s, func(bytes int64) error {
		if !bulky[op] {
			return nil
		}
		waiting, cancel := context.WithTimeout(lasting, answerWait)
		defer cancel()
		return budget.Of(ctx).Take(waiting, bytes)
	})
	return value, c.explain(ctx, err, link.Sent())
}

func receive[Value any](output *bufio.Reader, s streams, take func(bytes int64) error) (value Value, err error) {
	var data []byte
	var next int64
	for {
		line, err := readLine(output, next, take)
		if err != nil {
			return value, err
		}
		var f frame[Value]
		if err := bulk.Decode(line, &f); err != nil {
			return value, err
		}
		switch next = f.Next; {
		case f.Error != nil && f.Absent:
			return value, &Absent{Refusal: f.Error, Begun: f.Begun}
		case f.Error != nil:
			f.Error.RetryAfter = f.RetryAfter
			return value, f.Error
		case f.End:
			return f.Value, nil
		case f.Event != nil && s.emit != nil:
			s.emit(*f.Event)
		case f.Bytes > 0 && f.Bytes <= dataFrameBytes && s.data != nil:
			if len(data) < f.Bytes {
				data = make([]byte, f.Bytes)
			}
			if _, err := io.ReadFull(output, data[:f.Bytes]); err != nil {
				return value, err
			}
			if _, err := s.data.Write(data[:f.Bytes]); err != nil {
				return value, callerError{err}
			}
		}
	}
}

func (c Client) explain(ctx context.Context, err error, sent bool) error {
	if own, ok := errors.AsType[callerError](err); ok {
		return own.error
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, queue.ErrWorkerGone):
		return &Absent{Refusal: Lost(c.Ref.ID, "its worker is gone"), Begun: sent}
	}
	if absent, ok := errors.AsType[*Absent](err); ok {
		return absent
	}
	return wire.Refusal(err)
}
