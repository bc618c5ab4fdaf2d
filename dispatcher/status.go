package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// fleet reads workers and queues as they are now.
func (d *Dispatcher) fleet(ctx context.Context) (schema.Fleet, error) {
	reports := d.roster.fresh(ctx)
	fleet := schema.Fleet{Workers: workers(reports), Tiers: []schema.TierStatus{}}
	lanes, err := d.lanes(ctx)
	if err != nil {
		return fleet, err
	}
	for _, tier := range slices.Backward(d.served.tiers()) {
		status := tierStatus(tier, reports)
		var unfinished int64
		for _, lane := range lanes {
			if lane.Tier == tier && lane.Waiting+lane.Held > 0 {
				unfinished += lane.Waiting + lane.Held
				status.Backlog += lane.Waiting
				status.OldestJobMS = max(status.OldestJobMS, d.oldest(ctx, lane).Milliseconds())
			}
		}
		// What a dead worker held, or a live one gave back, waits too.
		status.Backlog = max(status.Backlog, unfinished-int64(holding(tier, reports)))
		fleet.Tiers = append(fleet.Tiers, status)
	}
	return fleet, nil
}

func (d *Dispatcher) oldest(ctx context.Context, lane queue.LaneState) time.Duration {
	job, err := d.queue.Jobs.Next(ctx, lane.Lane, lane.Acked)
	if err != nil || job == nil {
		return 0
	}
	return time.Since(job.Accepted)
}

// workers joins each worker's reports, which lie next to each other.
func workers(reports []entry) []schema.WorkerStatus {
	all := []schema.WorkerStatus{}
	for i, e := range reports {
		if i == 0 || reports[i-1].Instance != e.Instance {
			all = append(all, e.Status)
			continue
		}
		w := &all[len(all)-1]
		w.Running += e.Status.Running
		w.Sessions += e.Status.Sessions
		w.Pools = slices.Concat(w.Pools, e.Status.Pools)
		w.Catalogue = slices.Concat(w.Catalogue, e.Status.Catalogue)
	}
	return all
}

func tierStatus(tier schema.Tier, reports []entry) schema.TierStatus {
	status := schema.TierStatus{Tier: tier}
	for _, e := range reports {
		if e.Tier != tier {
			continue
		}
		status.Workers++
		status.Running += e.Status.Running
		working := false
		for _, pool := range e.pools() {
			status.Warm += pool.Warm
			working = working || pool.Problem == "" && (pool.Image != queue.AnyImage || len(e.Status.Pools) == 0)
		}
		if working && !e.Status.Draining && !e.Status.Cordoned {
			status.Slots += e.Status.Slots
		}
	}
	return status
}

func holding(tier schema.Tier, reports []entry) (jobs int) {
	for _, e := range reports {
		if e.Tier == tier {
			jobs += e.Status.Running + e.Storing
		}
	}
	return jobs
}
