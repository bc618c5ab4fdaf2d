//go:build linux

package worker

import (
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// A job runs on past its lease while that goes unconfirmed. That is safe, since its record and not
// its lease decides whose result counts, and whether it may start again.
const (
	// maxOffline is for how long, if the worker has no connection. It covers a change of servers.
	maxOffline = 10 * time.Second
	// maxUnconfirmed is for how long otherwise. It covers an election with a split vote, and the
	// renewals that were lost on either side of it.
	maxUnconfirmed = 2*queue.Election + 5*queue.Heartbeat
)

// heartbeats tells from the gaps between them when the process stood still.
type heartbeats struct {
	mu sync.Mutex
	// last is the latest, and thawed the latest that came a lease late.
	last, thawed time.Time
}

// frozeSince reports whether the process has stood still for a lease, as in a
// paused machine. A timeout is then not the program's doing.
func (w *Worker) frozeSince(start time.Time) bool {
	h := &w.heartbeats
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.last.IsZero() && time.Since(h.last) > queue.Lease {
		h.thawed = time.Now()
	}
	h.last = time.Now()
	return h.thawed.After(start) && !w.queue.InProcess()
}

func (w *Worker) heartbeat() {
	for w.frozeSince(time.Now()); queue.Sleep(w.life, queue.Heartbeat); w.frozeSince(time.Now()) {
		for _, h := range w.executions.all() {
			if h.task != nil {
				go w.renew(h)
			}
		}
		w.sessions.renew()
		w.scheduler.forgetLostPulls()
		w.reportAll()
	}
}

func (w *Worker) renew(h *execution) {
	t, now := h.task, time.Now()
	age := now.Sub(*t.renewed.Load())
	if (age > maxUnconfirmed || age > maxOffline && !w.queue.Connected()) && !w.queue.InProcess() {
		h.cancel(errCutOff)
	}
	if age < queue.Heartbeat/2 {
		return
	}
	if t.Renew(w.life) == nil {
		t.renewed.Store(&now)
	}
	t.seat.Load().Renew(w.life)
}

// discover reads the lanes at start, after a reconnection, and now and then in
// case a notice was lost.
func (w *Worker) discover() {
	var connection uint64
	var read time.Time
	for ok := true; ok; ok = queue.Sleep(w.life, queue.Heartbeat/4) {
		current := w.queue.Connections()
		if !w.queue.Connected() || current == connection && time.Since(read) < 5*time.Second {
			continue
		}
		connection, read = current, time.Now()
		for _, tier := range w.o.Tiers {
			w.report(tier)
			lanes, err := w.queue.Lanes.List(w.life, tier)
			if err != nil {
				read = time.Now().Add(-4 * time.Second)
				w.log.Debug("cannot list the queues yet", "tier", tier, "error", err)
			}
			for _, lane := range lanes {
				w.addLane(lane)
			}
		}
	}
}

func (w *Worker) addLane(state queue.LaneState) {
	if p := w.pool(state.Pool); p != nil {
		w.scheduler.addLane(w.queue.Lanes, state, supply{pool: p})
	} else if s := w.shelf(state.Tier); s != nil && state.Image == queue.AnyImage {
		w.scheduler.addLane(w.queue.Lanes, state, supply{shelf: s})
	}
}
