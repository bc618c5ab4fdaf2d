//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/egress"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// errUnclaimed means that the attempt could not be recorded, so nothing ran.
var errUnclaimed = errors.New("the job's record has changed, or cannot be written")

// attempt runs a job once. An error is the platform's, never the program's.
func (w *Worker) attempt(t *task) (result schema.Result, err error) {
	began, number := time.Now(), t.record.Attempts+1
	_, waited := telemetry.Span(t.ctx, "queue", trace.WithTimestamp(t.Accepted), trace.WithSpanKind(trace.SpanKindConsumer))
	waited.End()
	ctx, span := telemetry.Span(t.ctx, "attempt")
	defer func() {
		result.Attempt, result.Worker = number, w.o.Name
		result.Timing.QueueMS = milliseconds(max(0, began.Sub(t.Accepted)))
		telemetry.Label(span, "id", t.ID, "worker", w.o.Name, "isolation", result.Isolation, "status", string(result.Status))
		telemetry.End(span, err)
	}()

	// A job that may be repeated is counted before it can harm the worker. One
	// that may not is marked as late as can be, so that fewer faults lose it.
	t.started.Store(true)
	job := engine.Job{
		AllowRoot: t.AllowRoot,
		Metered:   func(cpu func(context.Context) (time.Duration, error)) { t.clock.Store(new(cpuClock(cpu))) },
	}
	if t.Once {
		job.Starting = func() error { return w.claim(t, number) }
	} else if !t.First || t.RecordsFirstStart() {
		if err := w.claim(t, number); err != nil {
			return result, err
		}
	}
	if job.Request, err = w.queue.Jobs.Request(ctx, t.Job); err == nil {
		about := t.About(job.Request)
		t.about = about
		t.describe.Store(new(func() schema.ExecutionDetails { return t.Pending(about, began) }))
		if t.Stream {
			feed := w.queue.Events.Send(ctx, t.Ref(), number)
			defer feed.Close()
			job.Emit = feed.Push
		}
		result, err = w.run(ctx, t, job)
	}
	return w.judge(t, began, result, err)
}

func (w *Worker) claim(t *task, attempt int) error {
	next := queue.Record{State: queue.Started, Attempts: attempt, Excused: t.record.Excused, Instance: w.instance, Once: t.Once}
	now, won, err := w.queue.Results.Replace(w.life, t.Ref(), t.record, next)
	if !won {
		return errors.Join(errUnclaimed, err)
	}
	t.record = now
	return nil
}

func (w *Worker) run(ctx context.Context, t *task, job engine.Job) (schema.Result, error) {
	if err := t.image.checkLanguage(t.ImageName(), job.Request); err != nil {
		return refusedResult(err), nil
	}
	var imageChanged bool
	if id := job.Request.Snapshot; id != "" {
		from, changed, err := w.origin(ctx, snapshot.Scope{Tenant: t.Lane.Tenant, Tier: t.Lane.Tier}, id, t.image.pool)
		if _, refused := errors.AsType[*schema.Error](err); refused {
			return refusedResult(err), nil
		} else if err != nil {
			return schema.Result{}, err
		}
		job.From, imageChanged = &from, changed
	}
	proxy, network, err := w.openNetwork(job.Request.Network)
	if err != nil {
		return schema.Result{}, err
	}
	if job.Network = network; proxy != nil {
		defer func() {
			proxy.Close()
			report := proxy.Report()
			t.audit.Network, t.audit.Contacted, t.audit.Refused = job.Request.Network, report.Contacted, report.Refused
		}()
	}
	result, err := t.image.Run(engine.ForTenant(ctx, t.Lane.Tenant), job)
	result.ImageChanged, err = imageChanged, saved.Refusal(err)
	if wire.HasCode(err, schema.CodeInvalidRequest) || wire.HasCode(err, schema.CodeForbidden) || wire.HasCode(err, schema.CodeSnapshotDamaged) {
		return refusedResult(err), nil
	}
	if ctx.Err() == nil && !errors.Is(err, errUnclaimed) && !errors.Is(err, engine.ErrHeldUp) && job.From == nil {
		t.image.failed(err)
	}
	return result, err
}

// refusedResult ends a job that was accepted but that its sandbox cannot run.
// Another attempt would fare no better. Only a damaged snapshot is not the request's fault.
func refusedResult(refusal error) schema.Result {
	if wire.HasCode(refusal, schema.CodeSnapshotDamaged) {
		return schema.Result{Reason: refusal.Error(), Outcome: schema.Outcome{Status: schema.StatusLost}}
	}
	return schema.Result{Reason: refusal.Error(), Outcome: schema.Outcome{Status: schema.StatusError, Stderr: refusal.Error() + "\n"}}
}

// judge separates what the program did from what happened to the worker meanwhile.
func (w *Worker) judge(t *task, began time.Time, result schema.Result, err error) (schema.Result, error) {
	cause := context.Cause(t.ctx)
	switch interrupted := cause != nil && (err != nil || result.Status == schema.StatusCanceled); {
	case interrupted && errors.Is(cause, errCanceled):
		result.Status, result.Reason = schema.StatusCanceled, queue.ReasonCanceled
		return result, nil
	case interrupted && !errors.Is(err, errUnclaimed):
		return result, cause
	case result.Status == schema.StatusTimeout && w.frozeSince(began):
		return result, errors.New("its worker stood still while it ran")
	}
	return result, err
}

// openNetwork returns nils for a sandbox with no egress.
func (w *Worker) openNetwork(name string) (*egress.Proxy, *engine.Network, error) {
	if name == "" {
		return nil, nil, nil
	}
	profile, ok := w.policy.Load().Networks[name]
	if !ok {
		return nil, nil, fmt.Errorf("worker %s has no network %q; give it the dispatchers' policy file with --config", w.o.Name, name)
	}
	proxy, err := egress.Open(profile, w.log.Named("egress"))
	if err != nil {
		return nil, nil, fmt.Errorf("open network %q: %w", name, err)
	}
	return proxy, &engine.Network{
		Serve: proxy.Serve, CA: proxy.CA(), ListsLoopback: proxy.ListsLoopback(), Env: profile.Env, Inside: proxy.SetInside,
	}, nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
