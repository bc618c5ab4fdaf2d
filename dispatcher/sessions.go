package dispatcher

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// serve makes a span of a tenant's call, and turns its error into a refusal.
func serve[V any](ctx context.Context, t tenant, name string, call func(context.Context) (V, error)) (V, error) {
	ctx, span := telemetry.Span(ctx, name, trace.WithSpanKind(trace.SpanKindServer))
	value, err := call(ctx)
	err = t.d.refuse(ctx, err)
	telemetry.End(span, err)
	return value, err
}

func (t tenant) CreateSession(ctx context.Context, req schema.SessionRequest) (schema.Session, error) {
	return serve(ctx, t, "session", func(ctx context.Context) (info schema.Session, err error) {
		if err = req.Validate(); err == nil && req.Ports.Public {
			err = t.rules.CheckPublicPorts()
		}
		if err == nil && !t.fits {
			err = t.rules.CheckLifetime(req.LifetimeMS, 0)
		}
		switch {
		case err != nil:
			return info, err
		case req.IdempotencyKey != "":
			return t.createOnce(ctx, req)
		}
		return t.create(ctx, req)
	})
}

func (t tenant) create(ctx context.Context, req schema.SessionRequest) (info schema.Session, err error) {
	from, err := t.inherit(ctx, req.Snapshot, &req.Tier, &req.Image, &req.Limits)
	if err != nil {
		return info, err
	}
	p, err := t.admitSession(ctx, req, basisOf(from))
	if err != nil {
		return info, err
	}
	if p.from, err = t.bring(ctx, from, p.pool.Tier); err != nil {
		return info, err
	}
	return t.openOne(ctx, p)
}

func (t tenant) GetSession(ctx context.Context, id string) (schema.Session, error) {
	info, err := visit(ctx, t, id, relay.Client.Get, func(record queue.SessionRecord) (schema.Session, error) { return record.Session(), nil })
	return t.withState(info), err
}

// withState fills in what a worker of an earlier release leaves out.
func (t tenant) withState(info schema.Session) schema.Session {
	if info.ID != "" {
		info.State, info.Tenant = cmp.Or(info.State, schema.SessionRunning), t.Name()
	}
	return info
}

func (t tenant) ExtendSession(ctx context.Context, id string, to schema.Lifetimes) (schema.Session, error) {
	if err := to.Validate(); err != nil {
		return schema.Session{}, err
	}
	if to.LifetimeMS > 0 && t.rules.MaxSessionLifetimeMS > 0 {
		info, err := t.GetSession(ctx, id)
		age := time.Since(info.CreatedAt)
		if err == nil && !t.fits {
			err = t.d.refuse(ctx, t.rules.CheckLifetime(to.LifetimeMS, age))
		}
		if err != nil {
			return schema.Session{}, err
		}
		to.LifetimeMS = min(to.LifetimeMS, t.rules.LifetimeLeftMS(age))
	}
	var saving relay.Saving
	if to.PauseAfterMS > 0 {
		err := t.checkRecorded(ctx, id)
		if err == nil {
			_, saving, err = t.admitSaving(ctx, id, schema.SnapshotRequest{})
		}
		if err != nil {
			return schema.Session{}, refusalOf(ctx, err)
		}
	}
	info, err := visit(ctx, t, id,
		func(c relay.Client, ctx context.Context) (schema.Session, error) {
			return c.Extend(ctx, to, saving.Quota, t.rules.MaxSessionLifetimeMS)
		},
		func(record queue.SessionRecord) (schema.Session, error) {
			next := record.Amend(record.Saved)
			next.Info = queue.Capped(queue.Extended(next.Info, to), t.rules.MaxSessionLifetimeMS)
			return next.Session(), t.d.rewrite(ctx, record, next)
		})
	return t.withState(info), err
}

func (t tenant) DeleteSession(ctx context.Context, id string) error {
	_, err := visit(ctx, t, id,
		func(c relay.Client, ctx context.Context) (any, error) { return nil, c.Delete(ctx) },
		func(record queue.SessionRecord) (any, error) { return nil, t.d.rewrite(ctx, record, record.End()) })
	return err
}

func (t tenant) SetEgress(ctx context.Context, id string, to schema.Egress) (schema.Session, error) {
	if err := to.Validate(); err != nil {
		return schema.Session{}, err
	}
	return visit(ctx, t, id,
		func(c relay.Client, ctx context.Context) (schema.Session, error) { return c.SetEgress(ctx, to) },
		func(record queue.SessionRecord) (schema.Session, error) {
			next := record.Amend(record.Saved)
			next.Info.Egress = to
			return next.Session(), t.d.rewrite(ctx, record, next)
		})
}

func (t tenant) Usage(ctx context.Context, id string) ([]schema.Sample, error) {
	samples, err := visit(ctx, t, id, relay.Client.Usage, func(queue.SessionRecord) ([]schema.Sample, error) { return nil, nil })
	return append([]schema.Sample{}, samples...), err
}
