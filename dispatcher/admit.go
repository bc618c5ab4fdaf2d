package dispatcher

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) Run(ctx context.Context, req schema.Request, emit func(schema.Event)) (result door.Result, err error) {
	ctx, span := telemetry.Span(ctx, "execution", trace.WithSpanKind(trace.SpanKindServer))
	defer func() {
		err = t.d.refuse(ctx, err)
		telemetry.End(span, err)
	}()
	asked := req
	job, err := t.prepare(ctx, &req)
	if err != nil {
		return t.repeatOr(ctx, asked, true, err)
	}
	// Listening begins before the job exists, so nothing of it can be missed.
	watch, err := t.d.queue.Results.Watch(job.Ref())
	if err != nil {
		return result, err
	}
	defer watch.Close()
	if job.Stream = emit != nil; job.Stream {
		stop, err := t.d.queue.Events.Receive(ctx, job.Ref(), emit)
		if err != nil {
			return result, err
		}
		defer stop()
	}
	fresh, err := t.admit(ctx, job, req)
	if err != nil {
		return result, err
	}
	if budget.Of(ctx).Empty(); fresh {
		result, err = t.d.await(ctx, execution{ref: job.Ref(), job: job}, watch)
		t.d.meters.timed(result.Result)
	} else {
		result, err = t.result(ctx, job.ID, true)
	}
	result.ID = job.ID
	return result, err
}

func (t tenant) Submit(ctx context.Context, req schema.Request) (result door.Result, err error) {
	ctx, span := telemetry.Span(ctx, "execution", trace.WithSpanKind(trace.SpanKindServer))
	defer func() {
		err = t.d.refuse(ctx, err)
		telemetry.End(span, err)
	}()
	asked := req
	job, err := t.prepare(ctx, &req)
	if err != nil {
		return t.repeatOr(ctx, asked, false, err)
	}
	fresh, err := t.admit(ctx, job, req)
	if err != nil {
		return result, err
	}
	if !fresh {
		return t.result(ctx, job.ID, false)
	}
	// The janitor looks only at the head of a lane, where a job with the usual
	// timeout is by the time it is due. One with less may be due further back.
	// Nor does it see one that workers of an earlier release keep taking and leaving.
	early := req.QueueTimeoutMS > 0 && req.QueueTimeoutMS < schema.DefaultQueueTimeoutMS
	if early || job.Format > queue.Format1 && !t.d.roster.reads(job.Lane.Pool, job.Format) {
		time.AfterFunc(time.Until(job.Deadline), func() { _ = t.d.settle(t.d.life, &execution{ref: job.Ref(), job: job}) })
	}
	return door.Result{Result: pending(job, schema.StatusQueued)}, nil
}

// prepare validates a request, applies the policy, and describes its job.
func (t tenant) prepare(ctx context.Context, req *schema.Request) (*queue.Job, error) {
	if err := req.Validate(); err != nil {
		return nil, err
	}
	job := &queue.Job{Digest: keyedDigest(*req), CodeSHA256: telemetry.CodeDigest(*req), Trace: wire.TraceHeaders(ctx)}
	asked := *req
	from, err := t.inherit(ctx, asked.Snapshot, &asked.Tier, &asked.Image, &asked.Limits)
	if err != nil {
		return nil, err
	}
	if asked.User == schema.Root && req.Tier == "" && !t.rules.AllowsRoot(asked.Tier) {
		asked.Tier = ""
	}
	var to target
	err = t.d.served.await(ctx, func() (err error) {
		*req, to, err = t.placeJob(ctx, asked, basisOf(from))
		return err
	})
	if err != nil {
		return nil, err
	}
	if job.Needs, err = t.d.checkLanguages(to, *req); err != nil {
		return nil, err
	}
	if _, err := t.bring(ctx, from, req.Tier); err != nil {
		return nil, err
	}
	if err := t.bringImage(ctx, to); err != nil {
		return nil, err
	}
	job.Lane.Pool, job.Format = to.pool, queue.FormatOf(*req)
	if to.pin.Set() {
		job.Pin, job.Name, job.Cached, job.Format = to.pin, to.name, t.d.roster.cached(req.Tier, to.pin), max(job.Format, queue.Format4)
	} else if from.ImageDigest != "" && t.d.roster.hasImage(to.pool, from.ImageDigest) {
		job.Prefers = from.ImageDigest
	}
	job.Snapshot, job.Labels = req.Snapshot, req.Labels
	if req.HasDisk() {
		job.User, job.AllowRoot = req.User, t.rules.AllowsRoot(req.Tier)
	}
	job.Lane.Tenant, job.ID = t.Name(), queue.NewJobID(req.Tier, t.Name(), req.IdempotencyKey)
	if err := t.choosePartition(ctx, job); err != nil {
		return nil, err
	}
	job.Accepted, job.Limits = time.Now(), reserved(*req)
	job.Deadline = job.Accepted.Add(time.Duration(cmp.Or(req.QueueTimeoutMS, schema.DefaultQueueTimeoutMS)) * time.Millisecond)
	job.Once = req.Retry == nil && req.Network != "" || req.Retry != nil && !*req.Retry
	req.Image, req.IdempotencyKey = to.name, ""
	telemetry.Label(trace.SpanFromContext(ctx), "id", job.ID, "tenant", t.Name(), "tier", string(req.Tier))
	return job, nil
}

// reserved returns the limits by which a worker finds room for a job. Its
// compiler comes first, and its checker's sandbox stands beside the program's.
func reserved(req schema.Request) schema.Limits {
	limits := req.Limits
	if checker := req.Checker; checker != nil {
		limits.MemoryMB, limits.CPUs = limits.MemoryMB+checker.Limits.MemoryMB, max(limits.CPUs, checker.Limits.CPUs)
	}
	limits.MemoryMB, limits.CPUs = max(limits.MemoryMB, req.CompileLimits.MemoryMB), max(limits.CPUs, req.CompileLimits.CPUs)
	return limits
}

// placeJob applies the policy and finds the pool. A job for root that names no
// tier goes to the usual one if it may, and else to the strongest where it may.
func (t tenant) placeJob(ctx context.Context, asked schema.Request, from basis) (schema.Request, target, error) {
	req, to, refusal := t.placeOn(ctx, asked.Tier, asked, from)
	if asked.User != schema.Root || asked.Tier != "" || t.rules.AllowsRoot(req.Tier) {
		return req, to, refusal
	}
	if err := t.d.served.complete(); err != nil {
		return req, to, err
	}
	for _, tier := range t.d.served.tiers() {
		if req, to, err := t.placeOn(ctx, tier, asked, from); err == nil {
			return req, to, nil
		}
	}
	return req, to, refusal
}

func (t tenant) placeOn(ctx context.Context, tier schema.Tier, req schema.Request, from basis) (_ schema.Request, to target, err error) {
	req.Tier = tier
	if err = t.rules.Apply(&req, t.d.served.defaultTier()); err == nil {
		to, err = t.findImage(ctx, req.Tier, req.Image, from)
	}
	return req, to, err
}

// keyedDigest identifies a request as its caller wrote it, if it has a key.
func keyedDigest(req schema.Request) string {
	if req.IdempotencyKey == "" {
		return ""
	}
	hash := sha256.New()
	encoded, _ := bulk.EncodeForHTML(req) // A valid request encodes.
	_, _ = encoded.WriteTo(hash)
	return hex.EncodeToString(hash.Sum(nil))
}

// admit makes a job durable, unless its key already has an execution.
func (t tenant) admit(ctx context.Context, job *queue.Job, req schema.Request) (fresh bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	// A write that has begun is seen through, so that its outcome is known.
	ctx, span := telemetry.Span(context.WithoutCancel(ctx), "admit")
	defer func() { telemetry.End(span, err) }()
	if job.Digest != "" {
		return t.admitKeyed(ctx, job, req)
	}
	err = t.enqueue(ctx, job, req)
	if errors.Is(err, queue.ErrDuplicate) {
		// The id is new, so this was a repeat of a write whose answer got lost.
		err = nil
	} else if errors.Is(err, queue.ErrUncertain) {
		go t.retract(job)
	}
	return true, err
}

func (t tenant) choosePartition(ctx context.Context, job *queue.Job) error {
	for {
		partitioning, err := t.d.queue.Streams.Partitioning(ctx, job.Lane.Tier)
		if err != nil {
			return err
		}
		var changesIn time.Duration
		if job.Lane.Partition, changesIn = partitioning.Home(job.ID); changesIn == 0 || job.Digest == "" {
			return nil
		}
		if !queue.Sleep(ctx, changesIn) {
			return ctx.Err()
		}
	}
}

func (t tenant) enqueue(ctx context.Context, job *queue.Job, req schema.Request) error {
	request, err := queue.Encode(req)
	if err != nil {
		return err
	}
	return t.d.backlog.admit(ctx, job.Lane, t.rules.Tenant, func() error {
		return t.admitToStore(ctx, job.Lane.Tier, request.Size, func() error {
			err := t.d.queue.Jobs.Enqueue(ctx, job, request)
			if err == nil {
				t.d.shares.enqueued(job, request.Size+queue.RecordOverhead)
			}
			return err
		})
	})
}

// retract cancels a refused job, in case NATS stored it without saying so.
func (t tenant) retract(job *queue.Job) {
	for time.Now().Before(job.Deadline) {
		_, err := t.cancel(t.d.life, job.ID)
		if _, known := errors.AsType[*schema.Error](err); err == nil || known || !queue.Sleep(t.d.life, queue.Heartbeat) {
			return
		}
	}
}
