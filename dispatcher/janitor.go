package dispatcher

import (
	"context"
	"maps"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// trimDelay is the least time for which a job outlives its ack. Until it is
// trimmed, a late repeat of its write is refused as a duplicate.
const trimDelay = 5 * time.Second

// janitor removes ended jobs, and ends those that nobody runs or asks about.
// Every dispatcher has one; doing its work twice is harmless.
type janitor struct {
	d *Dispatcher
	// marks holds each lane as it stood at the last round, and trimmed how far
	// it has been trimmed.
	marks   map[queue.Lane]queue.LaneState
	trimmed map[queue.Lane]uint64
	round   time.Time
	// idle holds since when each lane has had no job and no worker, and seen when it was last there.
	idle, seen map[queue.Lane]time.Time
}

func newJanitor(d *Dispatcher) *janitor {
	return &janitor{d: d, trimmed: map[queue.Lane]uint64{}, seen: map[queue.Lane]time.Time{}}
}

func (j *janitor) sweep(ctx context.Context) {
	if !j.d.queue.Connected() {
		return
	}
	lanes := j.d.backlog.surveyed()
	for _, lane := range lanes {
		if lane.Waiting > 0 {
			j.expire(ctx, lane)
		}
		if lane.Waiting+lane.Held > 0 && j.deserted(lane.Lane) && j.d.movable(lane.Pool) {
			if err := j.migrate(ctx, lane); err != nil && ctx.Err() == nil {
				j.d.log.Warn("could not move a queue's jobs to the catalogue's image yet", "tenant", lane.Tenant, "image", lane.Image, "error", err)
			}
		}
	}
	if time.Since(j.round) < trimDelay {
		return
	}
	for name, lane := range lanes {
		if mark := j.marks[name]; mark.Acked != j.trimmed[name] && j.d.queue.Lanes.Trim(ctx, lane.Lane, mark.Acked) == nil {
			j.trimmed[name] = mark.Acked
		}
		if lane.Held > 0 && !j.d.roster.serves(lane.Pool) {
			j.orphans(ctx, lane)
		}
	}
	maps.DeleteFunc(j.trimmed, func(lane queue.Lane, _ uint64) bool { _, open := lanes[lane]; return !open })
	j.closeLanes(ctx, lanes)
	j.reopenLanes(ctx, lanes, j.d.served.tiers())
	j.marks, j.round = lanes, time.Now()
}

// expire ends the overdue jobs at the head of a lane, for a Heartbeat at most, so
// that the other lanes get their turn.
func (j *janitor) expire(ctx context.Context, lane queue.LaneState) {
	for start, seq := time.Now(), lane.Delivered; time.Since(start) < queue.Heartbeat; {
		job, err := j.d.queue.Jobs.Next(ctx, lane.Lane, seq)
		if err != nil || job == nil || time.Now().Before(job.Deadline) {
			return
		}
		if e := (execution{ref: job.Ref(), job: job}); j.d.settle(ctx, &e) != nil {
			return
		}
		seq = job.Seq
	}
}

// orphans settles the jobs that were held when a pool's last worker died.
func (j *janitor) orphans(ctx context.Context, lane queue.LaneState) {
	for seq := lane.Acked; ; {
		job, err := j.d.queue.Jobs.Next(ctx, lane.Lane, seq)
		if err != nil || job == nil || job.Seq > lane.Delivered {
			return
		}
		e := execution{ref: job.Ref(), job: job}
		if j.d.settle(ctx, &e) == nil && e.done() {
			j.d.queue.Jobs.Withdraw(ctx, job)
		}
		seq = job.Seq
	}
}
