package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// attempt is one run of a job, which may take a sandbox each for its compiler, its program and its checker.
type attempt struct {
	engine *Engine
	job    Job
	budget *budget
	// current is the sandbox that works. It is nil until there is one.
	current atomic.Pointer[box]
	// started is when the first was there.
	started time.Time
	// waited is how long its programs were kept waiting for a processor.
	waited time.Duration
}

// place says what sandbox a program gets.
type place struct {
	spec    sandbox.Spec
	from    *Origin
	network *Network
}

// Run runs a job in a sandbox of its own. If ctx ends first, the result says
// "canceled" and has the output so far. An error is the platform's fault.
func (e *Engine) Run(ctx context.Context, job Job) (schema.Result, error) {
	began, result := time.Now(), schema.Result{Isolation: e.Isolation()}
	a := &attempt{engine: e, job: job, budget: newBudget(job.Request)}
	err := a.run(ctx, &result)
	if !a.started.IsZero() {
		result.Timing.StartMS, result.Timing.RunMS = milliseconds(a.started.Sub(began)), milliseconds(time.Since(a.started))
		result.Timing.CPUWaitMS = milliseconds(a.waited)
	}
	if cases := len(job.Request.Cases); cases > 0 && err == nil {
		tally(&result, cases)
	}
	result.Omitted = a.budget.omissions()
	return conclude(ctx, result, err)
}

func (a *attempt) run(ctx context.Context, result *schema.Result) (err error) {
	req, defaults := a.job.Request, schema.DefaultLimits()
	disk := req.HasDisk() || a.job.From != nil
	if disk {
		defaults = schema.DefaultDiskLimits()
	}
	program := &runner{attempt: a, place: place{from: a.job.From, network: a.job.Network}}
	x := execution{request: req, limits: req.Limits.Or(defaults), emit: a.job.Emit, budget: a.budget, waited: &a.waited}
	program.execution, result.Compile, err = a.prepare(ctx, x, program.place)
	if result.Status = compileFailure(result.Compile, schema.StatusCompileError); err != nil || result.Status != "" {
		return err
	}
	program.place.spec = a.engine.jobSpec(program.execution, disk, a.job.AllowRoot)
	defer program.close()
	if err := program.renew(ctx); err != nil {
		return err
	}
	ctx, span := tracer.Start(ctx, "run")
	defer func() {
		concluded, err := conclude(ctx, *result, err)
		endSpan(span, err, attribute.String("sandfleet.status", string(concluded.Status)))
	}()
	if len(req.Cases) > 0 {
		return a.runCases(ctx, program, result)
	}
	result.Outcome, err = program.run(ctx, program.execution)
	return err
}

// acquire returns a sandbox for the job. With the first, the job has started.
func (a *attempt) acquire(ctx context.Context, in place, limits schema.Limits) (b *box, err error) {
	if in.from != nil {
		b, err = a.engine.createFrom(ctx, in.spec, limits, in.network, in.from.Parts)
	} else {
		b, err = a.engine.acquire(ctx, in.spec, limits, in.network)
	}
	if err != nil {
		return nil, err
	}
	if b.claim(ctx, false, limits); a.current.Swap(b) != nil {
		return b, nil
	}
	if a.job.Starting != nil {
		if err := a.job.Starting(); err != nil {
			a.engine.pools.release(b)
			return nil, unstarted{err}
		}
	}
	if a.started = time.Now(); a.job.Metered != nil {
		a.job.Metered(func(ctx context.Context) (time.Duration, error) {
			counters, err := a.current.Load().meter.Count(ctx)
			return time.Duration(counters.CPUNanos), err
		})
	}
	return b, nil
}

// unstarted carries the error of a job's Starting.
type unstarted struct{ error }

// conclude turns each error that another attempt would not mend into a result.
func conclude(ctx context.Context, result schema.Result, err error) (schema.Result, error) {
	if stopped, is := errors.AsType[unstarted](err); is {
		return result, stopped.error
	}
	refusal, refused := errors.AsType[*schema.Error](err)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		result.Status = schema.StatusCanceled
	case refused: // its own files do not fit, or it asks for what the sandbox lacks
		result.Status, result.Reason, result.Stderr = schema.StatusError, refusal.Message, refusal.Message+"\n"
	default:
		return result, err
	}
	return result, nil
}

// acquire returns a sandbox with its limits set and its network connected.
func (e *Engine) acquire(ctx context.Context, spec sandbox.Spec, limits schema.Limits, network *Network) (b *box, err error) {
	ctx, span := tracer.Start(ctx, "sandbox")
	defer func() {
		endSpan(span, err, attribute.String("sandfleet.isolation", e.Isolation()), attribute.String("sandfleet.template", string(spec.Template)))
	}()
	// Every warm sandbox may have died while it waited, but a new one must work.
	for range e.pools.slots + 3 {
		if b, err = e.take(ctx, spec, limits); err != nil {
			return nil, err
		}
		if err = b.setUp(ctx, limits, network); err == nil {
			return b, nil
		}
		e.pools.release(b)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

func (b *box) setUp(ctx context.Context, limits schema.Limits, network *Network) error {
	if !b.alive() {
		return errors.New("the sandbox died before it was used")
	}
	ctx, cancel := context.WithTimeout(ctx, unresponsive)
	defer cancel()
	if err := b.limit(ctx, limits); err != nil {
		return fmt.Errorf("set limits: %w", err)
	}
	return b.connect(ctx, network)
}

// endSpan leaves out the text of an error, which a program may have had a hand in.
func endSpan(span trace.Span, err error, attributes ...attribute.KeyValue) {
	span.SetAttributes(attributes...)
	if err != nil {
		span.SetStatus(codes.Error, "platform fault")
	}
	span.End()
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
