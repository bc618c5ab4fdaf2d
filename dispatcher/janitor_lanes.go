package dispatcher

import (
	"context"
	"maps"
	"time"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// closeAfter is how long a lane stays that has neither jobs nor workers, and how
// long after that it is watched for a job that was on its way.
const closeAfter = 3 * trimDelay

// deserted reports whether a lane is for an image that workers were started with, and none has now.
func (j *janitor) deserted(lane queue.Lane) bool {
	return lane.Image != queue.AnyImage && j.d.roster.deserted(lane.Pool)
}

// movable reports whether the fleet has an image of a pool's name, and a worker to run it.
func (d *Dispatcher) movable(pool queue.Pool) bool {
	_, found := d.catalogue.find(pool.Image, imagestore.Fleet)
	return found && d.roster.serves(queue.Pool{Tier: pool.Tier, Image: queue.AnyImage})
}

// migrate moves a deserted lane's jobs to the fleet's image of the same name, for a Heartbeat at most.
func (j *janitor) migrate(ctx context.Context, lane queue.LaneState) error {
	d, all := j.d, queue.Lane{Pool: queue.Pool{Tier: lane.Tier, Image: queue.AnyImage}, Tenant: lane.Tenant, Partition: lane.Partition}
	entry, found := d.catalogue.find(lane.Image, imagestore.Fleet)
	if !found {
		return nil
	}
	to, err := d.pinned(lane.Tier, target{name: entry.Name, pin: entry.Pin, home: entry.Tier})
	if err != nil {
		return err
	}
	// A copy to this tier goes on by itself, and the other lanes need not wait for it.
	brief, cancel := context.WithTimeout(ctx, queue.Heartbeat)
	defer cancel()
	if err := d.bringImage(brief, to, 0); err != nil {
		return nil //nolint:nilerr // The next round tries again.
	}
	if err := j.open(ctx, all); err != nil {
		return err
	}
	for seq := lane.Acked; brief.Err() == nil; {
		job, err := d.queue.Jobs.Next(ctx, lane.Lane, seq)
		if err != nil || job == nil {
			return err
		}
		if err := j.move(ctx, job, to.pin, job.Seq <= lane.Delivered); err != nil {
			return err
		}
		seq = job.Seq
	}
	return nil
}

func (j *janitor) move(ctx context.Context, job *queue.Job, pin queue.Pin, delivered bool) error {
	q := j.d.queue
	record, err := q.Results.Record(ctx, job.Ref())
	if err == nil && delivered && record.State == queue.Unrecorded && !job.RecordsFirstStart() {
		// On its new lane nothing would show that it has had an attempt.
		record, _, err = q.Results.Replace(ctx, job.Ref(), record, queue.Record{State: queue.Started, Attempts: 1})
	}
	switch {
	case err != nil:
		return err
	case record.State == queue.Done:
		q.Jobs.Withdraw(ctx, job)
		return nil
	}
	return q.Jobs.Move(ctx, job, pin)
}

func (j *janitor) open(ctx context.Context, lane queue.Lane) error {
	maxRunning := 0
	if rules, err := j.d.policy.Load().OfStored(lane.Tenant); err == nil {
		maxRunning = rules.MaxRunning
	}
	return j.d.backlog.account(lane.Tenant).open(ctx, j.d.queue.Lanes, lane, maxRunning)
}

// closeLanes deletes the consumers of lanes that have long been deserted and empty.
func (j *janitor) closeLanes(ctx context.Context, lanes map[queue.Lane]queue.LaneState) {
	idle := map[queue.Lane]time.Time{}
	for lane, state := range lanes {
		if state.Waiting+state.Held > 0 || !j.deserted(lane) {
			continue
		}
		since, seen := j.idle[lane]
		if !seen || state.Delivered != j.marks[lane].Delivered {
			since = time.Now()
		}
		if idle[lane] = since; time.Since(since) < closeAfter {
			continue
		}
		if job, err := j.d.queue.Jobs.Next(ctx, lane, 0); job == nil && err == nil {
			_ = j.d.queue.Lanes.Close(ctx, lane) // The next round tries again.
		}
	}
	j.idle = idle
}

// reopenLanes finds the jobs that a dispatcher stored just as their lane was closed. Should
// no dispatcher live to see the lane go, such a job is found once it is its partition's oldest.
func (j *janitor) reopenLanes(ctx context.Context, lanes map[queue.Lane]queue.LaneState, tiers []schema.Tier) {
	for lane := range j.marks {
		j.seen[lane] = time.Now()
	}
	maps.DeleteFunc(j.seen, func(_ queue.Lane, at time.Time) bool { return time.Since(at) > closeAfter })
	reopen := func(job *queue.Job, err error) {
		if err != nil || job == nil {
			return
		}
		if _, open := lanes[job.Lane]; !open {
			_ = j.open(ctx, job.Lane) // The next round tries again.
		}
	}
	for lane := range j.seen {
		if _, open := lanes[lane]; !open {
			reopen(j.d.queue.Jobs.Next(ctx, lane, 0))
		}
	}
	for _, tier := range tiers {
		oldest, _ := j.d.queue.Jobs.Oldest(ctx, tier)
		for _, job := range oldest {
			reopen(job, nil)
		}
	}
}
