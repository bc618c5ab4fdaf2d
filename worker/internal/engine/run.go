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
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Run runs a job in a sandbox of its own. If ctx ends first, the result says
// "canceled" and has the output so far. An error is the platform's fault.
func (e *Engine) Run(ctx context.Context, job Job) (schema.Result, error) {
	began, req, defaults := time.Now(), job.Request, schema.DefaultLimits()
	disk := req.HasDisk() || job.From != nil
	if disk {
		defaults = schema.DefaultDiskLimits()
	}
	limits, result := req.Limits.Or(defaults), schema.Result{Isolation: e.Isolation()}
	spec := e.jobSpec(job, limits, disk)
	b, err := e.acquireFor(ctx, job, spec, limits)
	if err != nil {
		return conclude(ctx, result, err)
	}
	var current atomic.Pointer[box]
	current.Store(b)
	defer func() { e.pools.release(current.Load()) }()
	if job.Starting != nil {
		if err := job.Starting(); err != nil {
			return result, err
		}
	}
	if job.Metered != nil {
		job.Metered(func(ctx context.Context) (time.Duration, error) {
			counters, err := current.Load().meter.Count(ctx)
			return time.Duration(counters.CPUNanos), err
		})
	}
	result.Timing.StartMS = milliseconds(time.Since(began))

	began = time.Now()
	ctx, span := tracer.Start(ctx, "run")
	x := execution{box: b, request: job.Request, limits: limits, emit: job.Emit, budget: newBudget(len(job.Request.Cases))}
	if len(job.Request.Cases) > 0 {
		result.Cases, result.Status, err = x.runCases(ctx, func() (*box, error) {
			next, err := e.renew(ctx, job, current.Load(), limits)
			if err == nil {
				current.Store(next)
			}
			return next, err
		})
		result.Usage = total(result.Cases)
	} else {
		result.Outcome, _, err = x.run(ctx, x.program(pb.Program_SCRIPT))
	}
	result.Omitted, result.Timing.RunMS = x.budget.omissions(), milliseconds(time.Since(began))
	result, err = conclude(ctx, result, err)
	endSpan(span, err, attribute.String("sandfleet.status", string(result.Status)))
	return result, err
}

// conclude turns each error that another attempt would not mend into a result.
func conclude(ctx context.Context, result schema.Result, err error) (schema.Result, error) {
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

func (e *Engine) acquireFor(ctx context.Context, job Job, spec sandbox.Spec, limits schema.Limits) (*box, error) {
	if job.From != nil {
		return e.createFrom(ctx, spec, limits, job.Network, job.From.Parts)
	}
	return e.acquire(ctx, spec, limits, job.Network)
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
	if err := b.meter.Limit(ctx, limits); err != nil {
		return fmt.Errorf("set limits: %w", err)
	}
	return b.connect(ctx, network)
}

// renew returns a sandbox as clean as a new one, for the next case. A disk can
// have changed anywhere, so a sandbox with one is replaced.
func (e *Engine) renew(ctx context.Context, job Job, used *box, limits schema.Limits) (*box, error) {
	if used.spec.Disk {
		next, err := e.acquireFor(ctx, job, used.spec, limits)
		if err == nil {
			e.pools.release(used)
		}
		return next, err
	}
	ctx, cancel := context.WithTimeout(ctx, unresponsive)
	defer cancel()
	if err := used.agent.Reset(ctx); err != nil {
		return nil, fmt.Errorf("reset the sandbox: %w", err)
	}
	if err := used.meter.Limit(ctx, limits); err != nil {
		return nil, fmt.Errorf("set limits: %w", err)
	}
	return used, nil
}

// runCases runs the program on each input. The status is the first that is not ok.
func (x execution) runCases(ctx context.Context, renew func() (*box, error)) (outcomes []schema.Outcome, status schema.Status, err error) {
	status = schema.StatusOK
	for i, input := range x.request.Cases {
		one := x
		one.index = &i
		one.request.Stdin, one.request.StdinBytes = input.Stdin, input.StdinBytes
		if input.Args != nil {
			one.request.Args = input.Args
		}
		outcome, err := one.runCase(ctx, renew)
		if ctx.Err() != nil {
			outcome.Status, status = schema.StatusCanceled, schema.StatusCanceled
		} else if err != nil {
			return nil, "", err
		} else if status == schema.StatusOK {
			status = outcome.Status
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, status, nil
}

func (x execution) runCase(ctx context.Context, renew func() (*box, error)) (schema.Outcome, error) {
	err := ctx.Err()
	if err == nil && *x.index > 0 {
		x.box, err = renew()
	}
	if err != nil {
		return schema.Outcome{}, err
	}
	outcome, _, err := x.run(ctx, x.program(pb.Program_SCRIPT))
	return outcome, err
}

func total(cases []schema.Outcome) (sum schema.Usage) {
	for _, c := range cases {
		sum.WallMS += c.Usage.WallMS
		sum.CPUMS += c.Usage.CPUMS
		sum.PeakMemoryBytes = max(sum.PeakMemoryBytes, c.Usage.PeakMemoryBytes)
	}
	return sum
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
