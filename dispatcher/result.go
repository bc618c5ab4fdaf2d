package dispatcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// recheck is how often a waiter looks for what no wake-up announces.
	recheck = 2 * time.Second
	// askWait is how long the worker that holds an execution has to say so.
	askWait = time.Second
)

// execution is what is stored of a job or a cell.
type execution struct {
	ref queue.Ref
	// job is nil for a cell, and may be once there is a result.
	job    *queue.Job
	record queue.Record
}

func (e execution) done() bool { return e.record.State == queue.Done }

func (e execution) digest() string {
	if e.job != nil {
		return e.job.Digest
	}
	return e.record.Digest
}

func notFound(id string) error {
	return schema.Errorf(schema.CodeNotFound, "there is no execution %.80q; check the id, or its result may have expired", id)
}

func pending(job *queue.Job, status schema.Status) schema.Result {
	traceID := telemetry.TraceID(telemetry.Continue(context.Background(), job.Trace))
	return schema.Result{ID: job.ID, Tier: job.Lane.Tier, TraceID: traceID, Labels: job.Labels, ImageDigest: job.Pin.Digest, Outcome: schema.Outcome{Status: status}}
}

func (t tenant) Result(ctx context.Context, id string, wait bool) (door.Result, error) {
	result, err := t.result(ctx, id, wait)
	return result, t.d.refuse(ctx, err)
}

func (t tenant) result(ctx context.Context, id string, wait bool) (door.Result, error) {
	e, err := t.find(ctx, id)
	if err != nil {
		return door.Result{}, err
	}
	if e.done() {
		return t.d.reply(ctx, e)
	}
	watch, err := t.d.queue.Results.Watch(e.ref)
	if err != nil {
		return door.Result{}, err
	}
	defer watch.Close()
	status, err := t.d.locate(ctx, &e, watch, wait)
	switch {
	case err != nil:
		return door.Result{}, err
	case e.done():
		return t.d.reply(ctx, e)
	case wait:
		return t.d.await(ctx, e, watch)
	case e.job != nil:
		return door.Result{Result: pending(e.job, status)}, nil
	}
	return door.Result{Result: schema.Result{ID: id, Tier: e.ref.Tier, Outcome: schema.Outcome{Status: status}}}, nil
}

// find returns the tenant's execution. Of a cell that has no result it cannot
// tell whether it exists.
func (t tenant) find(ctx context.Context, id string) (execution, error) {
	if err := t.d.served.await(ctx, t.d.served.ready); err != nil {
		return execution{}, err
	}
	named, ok := queue.ParseID(id)
	if !ok {
		return execution{}, notFound(id)
	}
	tiers := t.d.served.tiers()
	for _, tier := range tiers {
		if named != "" && tier != named {
			continue
		}
		partitioning, err := t.d.queue.Streams.Partitioning(ctx, tier)
		if err != nil {
			return execution{}, err
		}
		for _, home := range partitioning.Homes(id) {
			if e, found, err := t.d.findAt(ctx, queue.Ref{Tier: tier, Tenant: t.Name(), ID: id, Partition: home}); found || err != nil {
				return e, err
			}
		}
	}
	if slices.Contains(tiers, named) {
		return execution{}, notFound(id)
	}
	if more, err := t.d.served.recall(ctx, tiers); err != nil {
		return execution{}, err
	} else if more {
		return t.find(ctx, id)
	}
	return execution{}, notFound(id)
}

func (d *Dispatcher) findAt(ctx context.Context, ref queue.Ref) (e execution, found bool, err error) {
	e.ref = ref
	if e.record, err = d.queue.Results.Record(ctx, ref); err != nil || e.done() || ref.Cell() {
		return e, true, err
	}
	if e.job, err = d.queue.Jobs.Find(ctx, ref); err != nil || e.job != nil {
		return e, true, err
	}
	// The job may have ended, and been removed, between the two reads.
	e.record, err = d.queue.Results.Record(ctx, ref)
	return e, e.done(), err
}

// locate returns whether an execution is queued or running, unless it turns out
// to be done. For a caller that is waiting, it only makes sure that it exists.
func (d *Dispatcher) locate(ctx context.Context, e *execution, watch *queue.Watch, waiting bool) (schema.Status, error) {
	if err := d.settle(ctx, e); err != nil || e.done() {
		return "", err
	}
	if e.job != nil {
		lane, err := d.queue.Lanes.Get(ctx, e.job.Lane)
		if err != nil || e.job.Seq > lane.Delivered || e.record.State == queue.Waiting {
			return schema.StatusQueued, err
		}
		if e.job.Seq <= lane.Acked {
			return "", d.reread(ctx, e)
		}
		if waiting {
			return "", nil
		}
	}
	status, err := d.ask(ctx, e, queue.Where, watch)
	switch {
	case err != nil || status != "" || e.done():
		return status, err
	case e.job == nil:
		return "", d.reread(ctx, e)
	case e.record.State == queue.Started && e.record.Once:
		return schema.StatusRunning, nil // It will never be queued again.
	}
	return schema.StatusQueued, nil
}

// ask puts a question to the execution's holder, and returns early if instead
// of an answer there is a result.
func (d *Dispatcher) ask(ctx context.Context, e *execution, verb queue.Verb, watch *queue.Watch) (status schema.Status, err error) {
	asking, stop := context.WithCancel(ctx)
	defer stop()
	answered := make(chan schema.Status, 1)
	go func() {
		status, _ := d.queue.Workers.Ask(asking, queue.Question{Ref: e.ref, Verb: verb}, askWait)
		answered <- status
	}()
	for {
		select {
		case status = <-answered:
			return status, ctx.Err()
		case msg := <-watch.C:
			if e.record, err = watch.Record(msg); err != nil || e.done() {
				return "", err
			}
		}
	}
}

// reread is for an execution that must have ended, if it exists at all.
func (d *Dispatcher) reread(ctx context.Context, e *execution) (err error) {
	if e.record, err = d.queue.Results.Record(ctx, e.ref); err == nil && !e.done() {
		return notFound(e.ref.ID)
	}
	return err
}

// await returns the result, however long NATS may be away meanwhile.
func (d *Dispatcher) await(ctx context.Context, e execution, watch *queue.Watch) (door.Result, error) {
	for !e.done() {
		wait := recheck
		if e.job != nil && time.Now().Before(e.job.Deadline) {
			wait = min(wait, time.Until(e.job.Deadline))
		}
		var err error
		select {
		case msg := <-watch.C:
			e.record, err = watch.Record(msg)
		case <-time.After(wait):
			if err = d.settle(ctx, &e); e.job == nil && err == nil && !e.done() {
				_, err = d.locate(ctx, &e, watch, true)
			}
		case <-ctx.Done():
			return door.Result{}, ctx.Err()
		}
		if _, final := errors.AsType[*schema.Error](err); final || errors.Is(err, queue.ErrFormat) {
			return door.Result{}, err
		}
	}
	return d.reply(ctx, e)
}

func (d *Dispatcher) reply(ctx context.Context, e execution) (door.Result, error) {
	ctx, span := telemetry.Span(ctx, "reply")
	result := door.Result{Result: schema.Result{ID: e.ref.ID, Tier: e.ref.Tier, Attempt: e.record.Attempts, Timing: e.record.Timing}}
	large, err := d.queue.Results.Open(ctx, e.ref, e.record)
	if large != nil {
		result.Large = large
	} else if err == nil {
		result.Result, err = d.queue.Results.Read(ctx, e.ref, e.record)
	}
	if errors.Is(err, queue.ErrGone) {
		err = notFound(e.ref.ID)
	}
	telemetry.End(span, err)
	return result, err
}
