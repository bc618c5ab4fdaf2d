//go:build linux

package worker

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/version"
	"github.com/sandfleet/sandfleet/schema"
)

// reporter is what the worker keeps track of between its reports.
type reporter struct {
	left atomic.Bool
	// sending keeps reports in the order in which they were made.
	sending sync.Mutex

	mu    sync.Mutex
	ended map[schema.Tier]map[schema.Status]int64
}

func (r *reporter) count(tier schema.Tier, status schema.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended == nil {
		r.ended = map[schema.Tier]map[schema.Status]int64{}
	}
	if r.ended[tier] == nil {
		r.ended[tier] = map[schema.Status]int64{}
	}
	r.ended[tier][status]++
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
		Name: w.o.Name, Version: version.String(), Slots: w.scheduler.slots, Sessions: w.sessions.count(tier), Draining: w.draining.Err() != nil,
	}}
	r.Status.Running, r.Storing = w.scheduler.count(tier)
	for _, p := range w.pools {
		if p.Tier == tier {
			r.Status.Pools = append(r.Status.Pools, schema.Pool{
				Tier: tier, Image: p.Image, Isolation: p.Isolation(), Warm: p.Warm(), Languages: p.languages(), Problem: p.problem(),
			})
		}
	}
	w.reporter.mu.Lock()
	r.Ended = maps.Clone(w.reporter.ended[tier])
	w.reporter.mu.Unlock()
	w.queue.Workers.Report(r)
}
