//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	maxAttempts = 3
	// hold is how long a job waits here for a slot before others are offered it.
	hold = 200 * time.Millisecond
)

// task is one delivery of a job.
type task struct {
	*queue.Delivery
	*holding
	lane     *lane
	memoryMB int64
	admitted chan struct{}
	asleep   bool // under the scheduler's lock
	clock    atomic.Pointer[cpuClock]
	seat     atomic.Pointer[queue.Seat]
	// renewed is when the last confirmed lease began.
	renewed atomic.Pointer[time.Time]

	// record is the execution's, as last read or written.
	record queue.Record
	audit  telemetry.Audit
}

// fate is what becomes of a delivery.
type fate int

const (
	// ack follows a stored result.
	ack fate = iota
	// giveBack offers the job to all workers at once.
	giveBack
	// leave does nothing: another worker has the job, or its lease will lapse.
	leave
)

// serve takes charge of a delivery, and returns at once.
func (w *Worker) serve(t *task) {
	t.renewed.Store(new(time.Now()))
	var added bool
	t.holding, added = w.active.add(telemetry.Continue(w.life, t.Trace), t.Ref(), t)
	go func() {
		s, end := w.scheduler, leave
		if added {
			end = w.work(t)
			t.seat.Load().Release()
			if end == ack {
				t.Ack()
			}
			w.active.remove(t.Ref(), func() {
				if end == giveBack {
					t.Return()
				}
			})
		}
		s.change(func() {
			s.move(t, nil)
			t.lane.backlog = t.lane.backlog || end == giveBack
		})
	}()
}

// work is a job's life on a worker.
func (w *Worker) work(t *task) fate {
	t.audit = telemetry.Audit{Tenant: t.Lane.Tenant, CodeSHA256: t.CodeSHA256, Image: t.Lane.Image}
	if !w.awaitSlot(t, time.After(hold)) {
		return w.decline(t)
	}
	if end, decided := w.review(t); decided {
		return end
	}
	if !w.awaitSeat(t) {
		return w.decline(t)
	}
	result, err := w.attempt(t)
	w.scheduler.change(func() { w.scheduler.move(t, &w.scheduler.storing) })
	if seat := t.seat.Load(); seat != nil {
		go seat.Release()
	}
	if err != nil {
		return w.fail(t, result, err)
	}
	return w.store(t, result)
}

func (w *Worker) awaitSlot(t *task, limit <-chan time.Time) bool {
	select {
	case <-t.admitted:
	case <-limit:
		return false
	case <-t.ctx.Done():
		return false
	}
	return w.draining.Err() == nil && t.lane.pool.problem() == ""
}

// awaitSeat holds a job to its tenant's max_running. Waiting takes no slot.
func (w *Worker) awaitSeat(t *task) bool {
	s := w.scheduler
	seats := func() (n int) {
		s.read(func() { n = t.lane.maxRunning })
		return n
	}
	n := seats()
	if n == 0 {
		return true
	}
	if seat, _ := w.queue.Seats.Take(t.ctx, t.Lane.Tenant, n); seat != nil {
		t.seat.Store(seat)
		return true
	}
	s.change(func() { s.move(t, nil); t.lane.seatless++ })
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(w.draining, cancel)()
	if t.record.Attempts == 0 {
		defer time.AfterFunc(time.Until(t.Deadline), cancel).Stop()
	}
	seat, err := w.queue.Seats.Await(ctx, t.Lane.Tenant, seats)
	t.seat.Store(seat)
	s.change(func() {
		if t.lane.seatless--; err == nil {
			s.move(t, &s.waiting)
		}
	})
	return err == nil && w.awaitSlot(t, time.After(queue.Lease))
}

// decline gives back a job that this worker did not start.
func (w *Worker) decline(t *task) fate {
	if errors.Is(context.Cause(t.ctx), errCanceled) {
		return w.end(t, schema.StatusCanceled, queue.ReasonCanceled)
	}
	if t.First && !t.Once {
		// Without this the next worker would count a first attempt.
		if _, _, err := w.queue.Results.Replace(w.life, t.Ref(), queue.Record{}, queue.Record{State: queue.Waiting}); err != nil {
			w.log.Debug("gave a job back without a record", "id", t.ID, "error", err)
		}
	}
	return giveBack
}

// review ends a job that must not be started. A first delivery costs no read.
func (w *Worker) review(t *task) (end fate, decided bool) {
	var err error
	if !t.First && t.Err == nil {
		t.record, err = w.queue.Results.Record(w.life, t.Ref())
	}
	if errors.Is(t.Err, queue.ErrNewer) || err != nil {
		w.log.Warn("left a job for another worker", "id", t.ID, "error", errors.Join(t.Err, err))
		return leave, true
	}
	if t.record.State == queue.Unrecorded && !t.First && !t.Once {
		t.record.State, t.record.Attempts = queue.Started, 1
	}
	if t.record.State == queue.Started && w.runsElsewhere(t) {
		return leave, true
	}
	switch r := t.record; {
	case r.State == queue.Done:
		return ack, true
	case t.Err != nil:
		return w.end(t, schema.StatusLost, "its stored request cannot be read"), true
	case r.State == queue.Started && t.Once:
		return w.end(t, schema.StatusLost, queue.ReasonOnce), true
	case r.Attempts-r.Excused >= maxAttempts:
		return w.end(t, schema.StatusLost, fmt.Sprintf("all %d attempts failed; in the last, %s", maxAttempts, r.Fault)), true
	case r.Attempts == 0 && time.Now().After(t.Deadline):
		return w.end(t, schema.StatusExpired, queue.ReasonExpired), true
	}
	return leave, false
}

// runsElsewhere finds out what became of the attempt on record. A lease also
// lapses when NATS was away, and then the job still runs.
func (w *Worker) runsElsewhere(t *task) bool {
	question, wait := queue.Question{Ref: t.Ref(), Verb: queue.Running}, queue.Heartbeat/2
	if !t.Once && t.record.Instance != "" {
		// A job has few attempts left by now, so a slow worker is worth waiting for.
		question.Starter, wait = t.record.Instance, 2*queue.Heartbeat
	}
	status, _ := w.queue.Workers.Ask(w.life, question, wait)
	if status == schema.StatusQueued {
		// Its worker lives. NATS stored the claim but did not say so, and nothing ran.
		t.record.Excused++
	}
	t.record.Fault = "its worker stopped answering"
	return status == schema.StatusRunning
}

func (w *Worker) answer(question queue.Question) schema.Status {
	status := w.active.answer(question)
	if status == "" && question.Starter == w.instance {
		return schema.StatusQueued
	}
	return status
}
