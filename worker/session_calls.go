//go:build linux

package worker

import (
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// entryWait is how long a call waits here before its dispatcher is sent back to the record.
const entryWait = 5 * time.Second

// enter returns once a call may reach the inside. The session is not idle until leave is called.
func (h *hosted) enter(ctx context.Context, cell bool) (inside *box, leave func(), err error) {
	waiting, cancel := context.WithTimeout(ctx, entryWait)
	defer cancel()
	passed, err := h.gate.enter(waiting, cell)
	if err != nil {
		return nil, nil, h.absent()
	}
	if err = h.confirm(waiting); err == nil && h.ref.Recorded() && h.box.Load().dead() {
		err = h.absent()
	}
	if err != nil {
		passed()
		return nil, nil, err
	}
	idle := h.occupy()
	return h.box.Load(), func() { idle(); passed() }, nil
}

func (h *hosted) occupy() (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.calls--
		h.used = time.Now()
	}
}

// conclude returns a call's error, unless the call was made to a copy that is no
// longer the session. Whether the session is then lost, its record says.
func (h *hosted) conclude(err error) error {
	if !h.ref.Recorded() {
		return err
	}
	if wire.HasCode(err, schema.CodeSessionLost) {
		return &relay.Absent{Refusal: wire.Refusal(err), Begun: true}
	}
	if h.confirm(h.life) != nil {
		return &relay.Absent{Refusal: relay.Lost(h.ref.ID, "it was deleted, or taken from its worker, during the call"), Begun: true}
	}
	return err
}

func (h *hosted) Use(ctx context.Context, call func(session.Session) error) error {
	inside, leave, err := h.enter(ctx, false)
	if err != nil {
		return err
	}
	defer leave()
	return h.conclude(call(commander{inside, h}))
}

// commander takes note of each command that starts.
type commander struct {
	*box
	h *hosted
}

func (c commander) Start(ctx context.Context, command session.Command) (int, error) {
	pid, err := c.box.Start(ctx, command)
	if err != nil {
		return pid, err
	}
	c.h.mu.Lock()
	c.h.commanding = true
	c.h.alarm.Reset(c.h.remaining())
	c.h.mu.Unlock()
	fields := []any{"pid", pid, "code_sha256", telemetry.CodeDigest(schema.Request{Command: command.Argv}), "trace_id", telemetry.TraceID(ctx)}
	if command.User == schema.Root {
		fields = append(fields, "user", string(command.User))
	}
	if network := c.h.Info().Network; network != "" {
		fields = append(fields, "network", network)
	}
	c.h.act(telemetry.ActCommand, fields...)
	return pid, nil
}

// attachment is a caller that waits on a command, a watch or a connection.
type attachment struct {
	end   context.CancelCauseFunc
	ended chan struct{}
}

func (h *hosted) Follow(ctx context.Context, call func(context.Context, session.Session) error) error {
	inside, leave, err := h.enter(ctx, false)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	a := &attachment{end: end, ended: make(chan struct{})}
	h.mu.Lock()
	h.attached[a] = true
	h.mu.Unlock()
	defer h.occupy()()
	leave()

	err = call(ctx, inside)
	close(a.ended)
	h.mu.Lock()
	delete(h.attached, a)
	h.mu.Unlock()
	end(nil)
	if cause := context.Cause(ctx); err != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return h.conclude(err)
}

// detach ends every Follow with an error, so that a snapshot knows how much
// output has been passed on. It does not wait for a caller that has stopped reading.
func (h *hosted) detach(cause error) {
	h.mu.Lock()
	var all []*attachment
	for a := range h.attached {
		a.end(cause)
		all = append(all, a)
	}
	h.mu.Unlock()
	limit := time.After(queue.Heartbeat)
	for _, a := range all {
		select {
		case <-a.ended:
		case <-limit:
			return
		}
	}
}
