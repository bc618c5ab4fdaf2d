//go:build linux

package worker

import (
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// fullStoreWait is how long a result waits for room. Those that wait keep a worker from other tenants' jobs.
const fullStoreWait = 30 * time.Second

// storeFault records an attempt that the platform spoiled, so that another may follow.
func (w *Worker) storeFault(t *task, partial schema.Result, fault error) disposition {
	if errors.Is(fault, errUnclaimed) {
		w.log.Debug("did not start a job", "id", t.ID, "error", fault)
		return giveBack
	}
	w.log.Warn("an attempt failed", "id", t.ID, "attempt", partial.Attempt, "error", fault)
	if t.Once && t.record.State == queue.Started {
		partial.Status, partial.Reason, partial.ExitCode, partial.Signal = schema.StatusLost, fault.Error(), nil, ""
		return w.store(t, partial)
	}
	next := queue.Record{State: queue.Waiting, Attempts: partial.Attempt, Excused: t.record.Excused, Fault: fault.Error()}
	if errors.Is(fault, errShutdown) {
		next.Excused++
	}
	if _, won, _ := w.queue.Results.Replace(w.life, t.Ref(), t.record, next); !won {
		return leave
	}
	return giveBack
}

// store keeps trying for as long as the worker lives, since the job's lease is
// renewed meanwhile and a late write can do no harm.
func (w *Worker) store(t *task, result schema.Result) disposition {
	result.ID, result.Tier, result.TraceID, result.Labels = t.ID, t.Lane.Tier, telemetry.TraceID(t.ctx), t.Labels
	result.ImageDigest = t.Pin.Digest
	if t.about.Accepted.IsZero() {
		t.about = t.AboutUnread()
	}
	t.noteResult(t.about, result)
	_, span := telemetry.Span(t.ctx, "store")
	defer span.End()
	var done *queue.Record
	for tries, began, whole := 0, time.Now(), true; ; tries++ {
		end, err := w.tryStore(t, result, &done)
		if err == nil {
			return end
		}
		if errors.Is(err, queue.ErrFull) && time.Since(began) > fullStoreWait && whole {
			w.log.Warn("the store has no room for a result, so only its verdict is kept", "id", t.ID)
			result, done, whole = verdictOf(result), nil, false
		}
		if tries%30 == 0 {
			w.log.Warn("cannot store a result yet; still trying", "id", t.ID, "error", err)
		}
		if errors.Is(err, queue.ErrFormat) || !queue.Sleep(w.life, queue.Heartbeat) {
			return leave
		}
	}
}

func (w *Worker) tryStore(t *task, result schema.Result, done **queue.Record) (disposition, error) {
	if *done == nil {
		record, err := w.queue.Results.Prepare(w.life, t.Ref(), t.Digest, t.about, result)
		if err != nil {
			return leave, err
		}
		*done = &record
		w.scheduler.rooms.spend(t.Lane.Tenant, record.Size())
	}
	for {
		now, won, err := w.queue.Results.Replace(w.life, t.Ref(), t.record, **done)
		switch {
		case err != nil:
			return leave, err
		case won:
			w.ended(t.audit, result)
			w.tallies[t.Lane.Tier].Add(t.Lane.Tenant, **done)
			return ack, nil
		case now.State == queue.Done:
			return ack, nil
		case now.Attempts > result.Attempt && now.State == queue.Started:
			w.log.Warn("dropped a result, since another worker has taken the job over", "id", t.ID)
			return leave, nil
		}
		t.record = now
	}
}

// ended accounts for a result that this worker stored.
func (w *Worker) ended(audit telemetry.Audit, result schema.Result) {
	w.reporter.count(result)
	audit.Write(w.o.Audit, result)
}
