//go:build linux

package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// slotWait is how long a job waits here for a slot before others are offered it.
const slotWait = 200 * time.Millisecond

// imageSlotWait is that for a job which is here because its image is.
const imageSlotWait = 2 * time.Second

// disposition is what the queue is told of a delivery in the end.
type disposition int

const (
	// ack follows a stored result.
	ack disposition = iota
	// giveBack offers the job to all workers at once.
	giveBack
	// leave does nothing: another worker has the job, or its lease will lapse.
	leave
)

// serve takes charge of a delivery, and returns at once.
func (w *Worker) serve(t *task) {
	t.renewed.Store(new(time.Now()))
	var added bool
	if t.execution, added = w.executions.add(telemetry.Continue(w.life, t.Trace), t.Ref(), t); !added {
		t.image.release() // This worker has an earlier delivery of it.
		go w.scheduler.release(t, false)
		return
	}
	go func() {
		thread.GrowStack()
		end := w.work(t)
		t.seat.Load().Release()
		t.image.release()
		if end == ack {
			t.Ack()
		}
		w.executions.remove(t.Ref(), func() {
			if end == giveBack {
				t.Return()
			}
		})
		w.scheduler.release(t, end == giveBack)
	}()
}

// work is a job's life on a worker. Only this file moves a job between the
// scheduler's stages.
func (w *Worker) work(t *task) disposition {
	t.audit = t.Audit()
	if t.image.pool != nil && !w.awaitSlot(t, t.firstWait(t.Handed)) {
		return w.decline(t)
	}
	if !w.loadRecord(t) {
		return leave
	}
	if t.record.State == queue.Done {
		return ack
	}
	if status, reason := t.reasonNotToStart(); status == schema.StatusExpired {
		return w.endUnstarted(t, status, cmp.Or(w.heldBack(t), reason))
	} else if status != "" {
		return w.endUnstarted(t, status, reason)
	}
	if w.lacksTenant(t.Lane.Tenant) {
		return w.endUnstarted(t, schema.StatusCanceled, queue.ReasonDismissed)
	}
	if end, ready := w.awaitImage(t); !ready {
		return end
	}
	if t.Needs != "" && t.image.languages().Lacks(t.Needs) || w.betterElsewhere(t) {
		w.scheduler.finish(t)
		queue.Sleep(t.ctx, slotWait) // It may well come straight back.
		return w.decline(t)
	}
	if end, ready := w.awaitSeat(t); !ready {
		return end
	}
	if !w.scheduler.rooms.has(t.Lane.Tenant) {
		return w.decline(t)
	}
	result, err := w.attempt(t)
	w.scheduler.finish(t)
	if seat := t.seat.Load(); seat != nil {
		go seat.Release()
	}
	if err != nil {
		return w.storeFault(t, result, err)
	}
	return w.store(t, result)
}

func (w *Worker) awaitSlot(t *task, limit time.Duration) bool {
	select {
	case <-t.admitted:
	case <-time.After(limit):
		return false
	case <-t.ctx.Done():
		return false
	}
	return w.takesWork() && t.lane.problem() == ""
}

func (t *task) firstWait(forItsImage bool) time.Duration {
	if forItsImage {
		return imageSlotWait
	}
	return slotWait
}

// awaitImage gets a job its image, and then a slot. Waiting for the image takes none.
func (w *Worker) awaitImage(t *task) (_ disposition, ready bool) {
	if t.image.pool != nil {
		return leave, true
	}
	if w.handOver(t) {
		if errors.Is(context.Cause(t.ctx), errCanceled) {
			return w.decline(t), false // This worker has said that it would store the result.
		}
		return leave, false
	}
	held, first, err := w.fetch(t)
	_, passing := errors.AsType[unfetched](err)
	switch {
	case err == nil:
		if w.scheduler.fetched(t, held); w.awaitSlot(t, t.firstWait(first || t.Handed)) {
			return leave, true
		}
	case errors.Is(err, errFetchExpired):
		return w.endUnstarted(t, schema.StatusExpired, err.Error()), false
	case isRefusal(err):
		w.scheduler.finish(t)
		return w.store(t, refusedResult(err)), false
	case t.ctx.Err() != nil || w.draining.Err() != nil:
	case passing && (t.record.Attempts == 0 || time.Now().Before(t.Deadline)):
		return w.putOff(t, err), false
	default:
		w.scheduler.finish(t)
		return w.storeFault(t, schema.Result{Attempt: t.record.Attempts + 1}, err), false
	}
	return w.decline(t), false
}

// putOff gives back a job whose image could not be fetched, which costs it no attempt. It
// may well come straight back, so the older it is, the longer it first waits here.
func (w *Worker) putOff(t *task, failure error) disposition {
	w.log.Warn("could not fetch a job's image", "id", t.ID, "error", failure)
	next := queue.Record{State: queue.Waiting, Attempts: t.record.Attempts, Excused: t.record.Excused, Fault: failure.Error()}
	now, won, _ := w.queue.Results.Replace(w.life, t.Ref(), t.record, next)
	if won {
		t.record = now
	}
	select {
	case <-time.After(min(max(time.Since(t.Accepted)/4, slotWait), 30*time.Second)):
	case <-t.ctx.Done():
	case <-w.draining.Done():
	}
	return w.decline(t)
}

// awaitSeat holds a job to its tenant's max_running. Waiting takes no slot.
func (w *Worker) awaitSeat(t *task) (_ disposition, ready bool) {
	seats := func() int { return w.scheduler.maxRunning(t.lane) }
	n := seats()
	if n == 0 {
		return leave, true
	}
	if seat, _ := w.queue.Seats.Take(t.ctx, t.Lane.Tenant, n); seat != nil {
		t.seat.Store(seat)
		return leave, true
	}
	w.scheduler.suspend(t)
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(w.draining, cancel)()
	if t.record.Attempts == 0 {
		defer time.AfterFunc(time.Until(t.Deadline), cancel).Stop()
	}
	seat, err := w.queue.Seats.Await(ctx, t.Lane.Tenant, seats)
	if err == nil {
		t.seat.Store(seat)
		if w.scheduler.resume(t); w.awaitSlot(t, queue.Lease) {
			return leave, true
		}
	} else if t.ctx.Err() == nil && t.record.Attempts == 0 && !time.Now().Before(t.Deadline) {
		return w.endUnstarted(t, schema.StatusExpired, queue.ReasonMaxRunning(n)), false
	}
	return w.decline(t), false
}

// heldBack returns the reason of a job that came too late because of max_running, or else "".
// A lane at its cap lets the next job out only once a seat has been given up.
func (w *Worker) heldBack(t *task) string {
	seats := w.scheduler.maxRunning(t.lane)
	if seats == 0 {
		return ""
	}
	taken := w.queue.Seats.Taken(t.ctx, t.Lane.Tenant)
	if w.scheduler.vacatedSince(t.lane, t.Deadline) {
		taken++
	}
	if taken < seats {
		return ""
	}
	return queue.ReasonMaxRunning(seats)
}

// decline gives back a job that this worker did not start.
func (w *Worker) decline(t *task) disposition {
	if errors.Is(context.Cause(t.ctx), errCanceled) {
		return w.endUnstarted(t, schema.StatusCanceled, queue.ReasonCanceled)
	}
	if t.First && !t.RecordsFirstStart() && t.record.State == queue.Unrecorded {
		// Without this the next worker would count a first attempt.
		if _, _, err := w.queue.Results.Replace(w.life, t.Ref(), queue.Record{}, queue.Record{State: queue.Waiting}); err != nil {
			w.log.Debug("gave a job back without a record", "id", t.ID, "error", err)
		}
	}
	return giveBack
}

// endUnstarted stores a result for a job that this worker did not run.
func (w *Worker) endUnstarted(t *task, status schema.Status, reason string) disposition {
	w.scheduler.finish(t)
	result := schema.Result{Attempt: t.record.Attempts, Reason: reason, Outcome: schema.Outcome{Status: status}}
	if result.Attempt == 0 && t.Err == nil {
		result.Timing.QueueMS = milliseconds(time.Since(t.Accepted))
	}
	return w.store(t, result)
}
