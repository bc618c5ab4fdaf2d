package dispatcher

import (
	"context"
	"sync"
	"time"
)

// health remembers what the checks of the streams have found.
type health struct {
	mu sync.Mutex
	// failing is when the first of the latest failures began, or zero.
	failing time.Time
	problem error
}

// checkStreams makes the dispatcher unready for a failure that outlasts an election.
func (d *Dispatcher) checkStreams(ctx context.Context) {
	began, streams := time.Now(), d.queue.Streams
	err := streams.Check(ctx, d.served.tiers())
	h := &d.backlog.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil || ctx.Err() != nil || !d.queue.Connected() {
		h.failing, h.problem = time.Time{}, nil
		return
	}
	if h.failing.IsZero() {
		h.failing = began
	}
	if time.Since(h.failing) >= streams.Grace(err) {
		if h.problem == nil {
			d.log.Error("NATS takes no work", "error", err)
		}
		h.problem = err
	}
}

func (h *health) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.problem
}

func (g gate) Ready(context.Context) error {
	switch disk, streams := g.d.queue.DiskProblem(), g.d.backlog.health.err(); {
	case g.d.draining.Load():
		return unavailable("the dispatcher is shutting down")
	case disk != nil:
		return unavailable("%v", disk)
	case !g.d.queue.Connected():
		return unavailable("the dispatcher cannot reach NATS")
	case streams != nil:
		return unavailable("%v", streams)
	}
	if err := g.d.served.ready(); err != nil {
		return err
	}
	for _, tier := range g.d.o.Require {
		if problem := g.d.roster.problem(tier); problem != "" {
			return unavailable("the %s tier is not ready: %s", tier, problem)
		}
		if !g.d.served.current(tier) {
			return unavailable("the %s tier's queue is being created", tier)
		}
	}
	return nil
}
