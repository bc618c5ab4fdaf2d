package queue

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// Election is the longest that NATS takes over one round of electing a leader: a
	// follower stands after 4 to 9 s of silence. A split vote takes another round.
	Election = 9 * time.Second
	// electionTimeout is for how long new tries begin. One that began before the
	// election ended may have gone to the old leader, and proves nothing.
	electionTimeout = Election + Heartbeat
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
		last := time.Since(start) > electionTimeout
		value, err := step()
		waited := time.Since(start)
		if err == nil || last || errors.Is(err, ErrFormat) ||
			errors.Is(err, nats.ErrReconnectBufExceeded) && waited > requestTimeout || !Sleep(ctx, retryPause) {
			return value, err
		}
	}
}
