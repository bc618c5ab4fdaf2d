package microvm

import (
	"context"
	"fmt"
	"io"
	"time"
)

// silenceDeadline is how long init may leave one read or write waiting. That includes writing back all that it has cached.
const silenceDeadline = 2 * time.Minute

// converse speaks to init on a connection of its own. That may take any time, but
// it ends with ctx, or when the guest falls silent.
func (b *box) converse(ctx context.Context, speak func(io.ReadWriter) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	allowed := b.traits.stretch(silenceDeadline)
	alarm := time.AfterFunc(allowed, func() { cancel(fmt.Errorf("the guest did not answer within %v", allowed)) })
	conn, err := b.dial(ctx)
	if alarm.Stop(); err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		err = speak(timed{conn, alarm, allowed})
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// timed runs an alarm during each call, so that the time between calls is not held against the guest.
type timed struct {
	conn    io.ReadWriter
	alarm   *time.Timer
	allowed time.Duration
}

func (t timed) Read(into []byte) (int, error) {
	t.alarm.Reset(t.allowed)
	defer t.alarm.Stop()
	return t.conn.Read(into)
}

func (t timed) Write(data []byte) (int, error) {
	t.alarm.Reset(t.allowed)
	defer t.alarm.Stop()
	return t.conn.Write(data)
}
