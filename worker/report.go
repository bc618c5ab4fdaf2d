//go:build linux

package worker

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/version"
	"github.com/sandfleet/sandfleet/schema"
)

// reporter is what the worker keeps track of between its reports.
type reporter struct {
	left atomic.Bool
	// sending keeps reports in the order in which they were made.
	sending sync.Mutex

	mu        sync.Mutex
	ended     tally[schema.Status]
	acts      tally[string]
	latencies map[schema.Tier]queue.Latencies
}

// tally counts events of each tier.
type tally[Event comparable] map[schema.Tier]map[Event]int64

func (t *tally[Event]) add(tier schema.Tier, event Event) {
	if *t == nil {
		*t = tally[Event]{}
	}
	if (*t)[tier] == nil {
		(*t)[tier] = map[Event]int64{}
	}
	(*t)[tier][event]++
}

func (r *reporter) count(result schema.Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended.add(result.Tier, result.Status); result.Worker == "" {
		return
	}
	if r.latencies == nil {
		r.latencies = map[schema.Tier]queue.Latencies{}
		for _, tier := range schema.Tiers() {
			r.latencies[tier] = queue.Latencies{}
		}
	}
	r.latencies[result.Tier].Add(result.Timing.QueueMS + result.Timing.StartMS + cmp.Or(result.Timing.RunMS, result.Usage.WallMS))
}

// act accounts for something that was done to a session, in the audit log and the metrics.
func (h *hosted) act(act telemetry.Act, fields ...any) {
	w := h.ss.w
	act.Write(w.o.Audit, h.ref.Tenant, h.ref.Tier, append([]any{"session", h.ref.ID, "worker", w.o.Name}, fields...)...)
	w.reporter.mu.Lock()
	defer w.reporter.mu.Unlock()
	w.reporter.acts.add(h.ref.Tier, string(act))
}

func (w *Worker) reportAll() {
	for _, tier := range w.o.Tiers {
		w.report(tier)
	}
}

func (w *Worker) report(tier schema.Tier) {
	w.reporter.sending.Lock()
	defer w.reporter.sending.Unlock()
	r := queue.Report{Instance: w.instance, Tier: tier, Leaving: w.reporter.left.Load(), Status: schema.WorkerStatus{
		Name: w.o.Name, Version: version.String(), Slots: w.scheduler.slots, Draining: w.draining.Err() != nil,
	}}
	if !r.Status.Draining {
		r.Status.Cordoned, r.Status.Draining = w.scheduler.cordoned.Load(), w.emptying()
	}
	r.Memory, r.Digests, r.Status.Pools = map[string]string{}, map[string]string{}, []schema.Pool{}
	r.Status.Sessions, r.Unrecorded = w.sessions.count(tier)
	r.Status.Running, r.Storing = w.scheduler.count(tier)
	r.SessionMB = max(w.scheduler.memoryMB, schema.DefaultLimits().MemoryMB)
	for _, p := range w.pools {
		if p.Tier == tier {
			r.SessionMB = w.mostSessionMB(p)
			r.Digests[p.Image] = p.digest
			if offer := p.memory.Load(); offer != nil {
				r.Memory[p.Image] = *offer
			}
			r.Status.Pools = append(r.Status.Pools, schema.Pool{
				Tier: tier, Image: p.Image, Isolation: p.Isolation(), Warm: p.Warm(), Languages: p.languages(), Problem: p.problem(),
			})
		}
	}
	if s := w.shelf(tier); s != nil {
		s.describe(&r)
	}
	w.reporter.mu.Lock()
	r.Ended, r.Acts = maps.Clone(w.reporter.ended[tier]), maps.Clone(w.reporter.acts[tier])
	r.Latencies = maps.Clone(w.reporter.latencies[tier])
	w.reporter.mu.Unlock()
	w.queue.Workers.Report(r)
}
