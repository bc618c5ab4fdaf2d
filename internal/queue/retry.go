package queue

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// electionTimeout covers the election of a new NATS leader.
	electionTimeout = 10 * time.Second
	retryPause      = 100 * time.Millisecond
)

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Retry repeats a read or another harmless step until it works, for as long
// as NATS may take to elect a leader.
func Retry[T any](ctx context.Context, step func() (T, error)) (T, error) {
	for start := time.Now(); ; {
		value, err := step()
		waited := time.Since(start)
		if err == nil || waited > electionTimeout || errors.Is(err, ErrFormat) ||
			errors.Is(err, nats.ErrReconnectBufExceeded) && waited > requestTimeout || !Sleep(ctx, retryPause) {
			return value, err
		}
	}
}
