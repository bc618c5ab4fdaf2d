package dispatcher

import (
	"context"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// settle reads an execution's record, and ends a job that no worker will.
func (d *Dispatcher) settle(ctx context.Context, e *execution) (err error) {
	if e.record, err = d.queue.Results.Record(ctx, e.ref); err != nil || e.done() || e.job == nil {
		return err
	}
	if e.record.State == queue.Started && e.record.Once && d.roster.gone(e.record.Instance, e.ref.Tier) {
		return d.conclude(ctx, e, schema.StatusLost, queue.ReasonOnce)
	}
	if time.Now().Before(e.job.Deadline) {
		return nil
	}
	stored, err := d.queue.Jobs.Find(ctx, e.ref)
	if err != nil {
		return err
	}
	if stored == nil {
		return d.reread(ctx, e)
	}
	e.job = stored
	lane, err := d.queue.Lanes.Get(ctx, e.job.Lane)
	if err != nil {
		return err
	}
	// A first attempt that may be repeated leaves no record.
	unrecorded := e.record.State == queue.Unrecorded && !e.job.RecordsFirstStart() && e.job.Seq <= lane.Delivered
	switch {
	case e.job.Seq <= lane.Acked:
		return d.reread(ctx, e)
	case e.record.Attempts == 0 && !unrecorded:
		return d.conclude(ctx, e, schema.StatusExpired, d.whyExpired(ctx, e, lane))
	case d.roster.deserted(e.job.Lane.Pool) && !d.movable(e.job.Lane.Pool):
		return d.conclude(ctx, e, schema.StatusLost, "its worker failed, and no other was there before queue_timeout_ms had passed")
	}
	return nil
}

// whyExpired blames a full share of the store, or max_running if there is a worker, and the tenant's jobs or sessions have all of its seats.
func (d *Dispatcher) whyExpired(ctx context.Context, e *execution, lane queue.LaneState) string {
	if rules, err := d.policy.Load().OfStored(lane.Tenant); err == nil && d.roomOf(rules, d.queue.Account(lane.Tier)) == 0 {
		return queue.ReasonNoRoom
	}
	seats := lane.MaxRunning
	if seats > 0 && d.roster.serves(lane.Pool) && (lane.Held >= int64(seats) || d.queue.Seats.Taken(ctx, lane.Tenant) >= seats) {
		return queue.ReasonMaxRunning(seats)
	}
	return e.record.WhyExpired()
}

// conclude gives a job a result that no worker made, unless its record has changed
// since it was read. Either way e then has the present record.
func (d *Dispatcher) conclude(ctx context.Context, e *execution, status schema.Status, reason string) error {
	result := pending(e.job, status)
	result.Reason, result.Attempt = reason, e.record.Attempts
	if result.Attempt == 0 {
		result.Timing.QueueMS = float64(time.Since(e.job.Accepted).Microseconds()) / 1000
	}
	// A result that is stored must be followed by the job's removal.
	ctx = context.WithoutCancel(ctx)
	record, err := d.queue.Results.Prepare(ctx, e.ref, e.job.Digest, e.job.AboutUnread(), result)
	if err != nil {
		return err
	}
	now, won, err := d.queue.Results.Replace(ctx, e.ref, e.record, record)
	if err != nil {
		return err
	}
	if e.record = now; won {
		d.queue.Jobs.Withdraw(ctx, e.job)
		d.queue.Workers.Tell(queue.Question{Ref: e.ref, Verb: queue.Cancel, Seq: e.job.Seq})
		d.shares.withdrawn(e.job)
		d.roster.count(e.ref.Tier, status)
		d.tallies[e.ref.Tier].Add(e.ref.Tenant, record)
		e.job.Audit().Write(d.o.Audit, result)
	}
	return nil
}
