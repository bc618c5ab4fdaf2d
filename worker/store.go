//go:build linux

package worker

import (
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// fail records an attempt that the platform spoiled, so that another may follow.
func (w *Worker) fail(t *task, partial schema.Result, fault error) fate {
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

// end stores a result for a job that this worker did not run.
func (w *Worker) end(t *task, status schema.Status, reason string) fate {
	w.scheduler.change(func() { w.scheduler.move(t, &w.scheduler.storing) })
	result := schema.Result{Attempt: t.record.Attempts, Reason: reason, Outcome: schema.Outcome{Status: status}}
	if result.Attempt == 0 && t.Err == nil {
		result.Timing.QueueMS = milliseconds(time.Since(t.Accepted))
	}
	return w.store(t, result)
}

// store keeps trying for as long as the worker lives, since the job's lease is
// renewed meanwhile and a late write can do no harm.
func (w *Worker) store(t *task, result schema.Result) fate {
	result.ID, result.Tier, result.TraceID = t.ID, t.Lane.Tier, telemetry.TraceID(t.ctx)
	_, span := telemetry.Span(t.ctx, "store")
	defer span.End()
	var done *queue.Record
	for tries := 0; ; tries++ {
		end, err := w.tryStore(t, result, &done)
		if err == nil {
			return end
		}
		if tries%30 == 0 {
			w.log.Warn("cannot store a result yet; still trying", "id", t.ID, "error", err)
		}
		if errors.Is(err, queue.ErrFormat) || !queue.Sleep(w.life, queue.Heartbeat) {
			return leave
		}
	}
}

func (w *Worker) tryStore(t *task, result schema.Result, done **queue.Record) (fate, error) {
	if *done == nil {
		record, err := w.queue.Results.Prepare(w.life, t.Ref(), t.Digest, result)
		if err != nil {
			return leave, err
		}
		*done = &record
	}
	for {
		now, won, err := w.queue.Results.Replace(w.life, t.Ref(), t.record, **done)
		switch {
		case err != nil:
			return leave, err
		case won:
			w.ended(t.audit, result)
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
	w.pulse.count(result.Tier, result.Status)
	audit.Write(w.o.Audit, result)
}
