package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
)

// Thawed programs are watched this often, this many times, for the moment that they sleep again.
const settleEvery, settleLooks = 2 * time.Millisecond, 4

// changes tells whether anything has happened in a sandbox since it was saved.
type changes struct {
	// touched is set by each call that can change something.
	touched atomic.Bool
	// io and runs are the agent's hashes of what programs had done by then.
	io, runs atomic.Uint64
}

func (c *changes) touch() { c.touched.Store(true) }

// A failure to ask leaves a hash at zero, which counts as a change.
func (c *changes) noteFrozen(ctx context.Context, agent *agentclient.Client) {
	now, _ := agent.Activity(ctx)
	c.io.Store(now.GetIo())
}

func (c *changes) noteThawed(ctx context.Context, agent *agentclient.Client) {
	for range settleLooks {
		if now, _ := agent.Activity(ctx); c.runs.Swap(now.GetRuns()) == now.GetRuns() {
			return
		}
		time.Sleep(settleEvery)
	}
}

// Changed reports whether anything may have changed since the last Save, Pause or Resume
// that worked. A caller who then failed to store that snapshot must remember so itself.
func (s *Session) Changed(ctx context.Context) bool {
	c := &s.box.changes
	if c.touched.Load() {
		return true
	}
	now, err := s.box.agent.Activity(ctx)
	return err != nil || now.GetIo() != c.io.Load() || now.GetRuns() != c.runs.Load()
}

// Busy reports whether a command is running or a connection is open, or the agent does not say.
func (s *Session) Busy(ctx context.Context) bool {
	running, err := s.Running(ctx)
	return err != nil || len(running) > 0 || s.box.connections.any()
}
