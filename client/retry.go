package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// linkError is a failure between client and dispatcher.
type linkError struct {
	err error
	// unsent is true if the call surely reached no dispatcher.
	unsent bool
}

func (e *linkError) Error() string { return e.err.Error() }
func (e *linkError) Unwrap() error { return e.err }

// do makes a call, and repeats it for as long as that is safe and may help.
func (c *Client) do(ctx context.Context, call call) ([]byte, error) {
	emitted := false
	if emit := call.emit; emit != nil {
		call.emit = func(e schema.Event) { emitted = true; emit(e) }
	}
	for try := 0; ; try++ {
		data, err := c.try(ctx, call)
		if err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		hint, again := mayRetry(err, call)
		if !again || try >= c.retries || emitted && !call.repeatable {
			return data, err
		}
		if emitted { // A second stream would repeat or skip output with no sign of it.
			call.emit = nil
		}
		if err := pause(ctx, hint, try); err != nil {
			return nil, err
		}
	}
}

// pause waits after a try, for as long as the fleet asked or longer.
func pause(ctx context.Context, hint time.Duration, try int) error {
	least := max(min(hint, 30*time.Second), 100*time.Millisecond<<min(try, 6))
	select {
	case <-time.After(least + rand.N(least/2)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// try makes a call once. If its content cannot be read, that is the error, and not the fleet's view of it.
func (c *Client) try(ctx context.Context, call call) ([]byte, error) {
	if call.open == nil {
		return c.transport.do(ctx, call)
	}
	content, err := call.open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	watched := &watchedReader{Reader: content}
	call.content = watched
	data, err := c.transport.do(ctx, call)
	if failure := watched.failure.Load(); err != nil && failure != nil {
		return nil, *failure
	}
	return data, err
}

type watchedReader struct {
	io.Reader
	failure atomic.Pointer[error]
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.failure.Store(&err)
	}
	return n, err
}

// mayRetry also returns how long the fleet asked the caller to stay away.
func mayRetry(err error, call call) (time.Duration, bool) {
	if call.content != nil { // It may be partly read.
		return 0, false
	}
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		return refusal.RetryAfter, refusal.Code == schema.CodeQueueFull || refusal.Code == schema.CodeUnavailable && call.repeatable
	}
	link, ok := errors.AsType[*linkError](err)
	return 0, ok && (link.unsent || call.repeatable)
}

// parseRefusal returns the refusal in a body, or nil if it holds none.
func parseRefusal(body []byte, headers map[string][]string) *schema.Error {
	var refused wire.Refused
	if json.Unmarshal(body, &refused) != nil || refused.Error == nil {
		return nil
	}
	seconds, _ := strconv.Atoi(wire.Header(headers, wire.HeaderRetryAfter))
	refused.Error.RetryAfter = time.Duration(seconds) * time.Second
	return refused.Error
}
