//go:build linux

package worker

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/version"
	"github.com/sandfleet/sandfleet/schema"
)

// cutOff is how long a job runs on without a confirmed lease. It is longer than
// the lease, so that the election of a NATS leader stops no job.
const cutOff = 10 * time.Second

// pulse is what the worker keeps track of between its reports.
type pulse struct {
	left atomic.Bool
	// reporting keeps reports in the order in which they were made.
	reporting sync.Mutex

	mu    sync.Mutex
	ended map[schema.Tier]map[schema.Status]int64
	// last is the latest beat, and thawed the latest that came a lease late.
	last, thawed time.Time
}

func (p *pulse) count(tier schema.Tier, status schema.Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended == nil {
		p.ended = map[schema.Tier]map[schema.Status]int64{}
	}
	if p.ended[tier] == nil {
		p.ended[tier] = map[schema.Status]int64{}
	}
	p.ended[tier][status]++
}

// frozeSince reports whether the process has stood still for a lease, as in a
// paused machine. A timeout is then not the program's doing.
func (w *Worker) frozeSince(start time.Time) bool {
	p := &w.pulse
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.last.IsZero() && time.Since(p.last) > queue.Lease {
		p.thawed = time.Now()
	}
	p.last = time.Now()
	return p.thawed.After(start) && !w.queue.InProcess()
}

func (w *Worker) beat() {
	for w.frozeSince(time.Now()); queue.Sleep(w.life, queue.Heartbeat); w.frozeSince(time.Now()) {
		for _, h := range w.active.all() {
			if h.task != nil {
				go w.renew(h)
			}
		}
		w.sessions.renew()
		w.scheduler.revive()
		w.reportAll()
	}
}

func (w *Worker) renew(h *holding) {
	t, now := h.task, time.Now()
	age := now.Sub(*t.renewed.Load())
	if age > cutOff && !w.queue.InProcess() {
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

func (w *Worker) reportAll() {
	for _, tier := range w.o.Tiers {
		w.report(tier)
	}
}

func (w *Worker) report(tier schema.Tier) {
	w.pulse.reporting.Lock()
	defer w.pulse.reporting.Unlock()
	s := w.scheduler
	r := queue.Report{Instance: w.instance, Tier: tier, Leaving: w.pulse.left.Load(), Status: schema.WorkerStatus{
		Name: w.o.Name, Version: version.String(), Slots: s.slots, Sessions: w.sessions.count(tier), Draining: w.draining.Err() != nil,
	}}
	s.read(func() { r.Status.Running, r.Storing = onTier(s.running, tier), onTier(s.storing, tier) })
	for _, p := range w.pools {
		if p.Tier == tier {
			r.Status.Pools = append(r.Status.Pools, schema.Pool{Tier: tier, Image: p.Image, Isolation: p.Isolation(), Warm: p.Warm(), Problem: p.problem()})
		}
	}
	w.pulse.mu.Lock()
	r.Ended = maps.Clone(w.pulse.ended[tier])
	w.pulse.mu.Unlock()
	w.queue.Workers.Report(r)
}

func onTier(tasks []*task, tier schema.Tier) (n int) {
	for _, t := range tasks {
		if t.Lane.Tier == tier {
			n++
		}
	}
	return n
}
