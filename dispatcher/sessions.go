package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) client(ref queue.SessionRef) relay.Client {
	return relay.Client{Calls: t.d.queue.Calls, Ref: ref, Gone: t.d.roster.gone}
}

// reach needs no lookup, since a session's id names its worker.
func (t tenant) reach(id string) relay.Client {
	ref, ok := queue.ParseSession(t.Name(), id)
	if !ok {
		return relay.Client{Err: relay.NoSession(id)}
	}
	return t.client(ref)
}

func (t tenant) CreateSession(ctx context.Context, req schema.SessionRequest) (info schema.Session, err error) {
	ctx, span := telemetry.Span(ctx, "session", trace.WithSpanKind(trace.SpanKindServer))
	defer func() {
		err = t.d.refuse(ctx, err)
		telemetry.End(span, err)
	}()
	if err := req.Validate(); err != nil {
		return info, err
	}
	var pool queue.Pool
	asked := req
	err = t.d.catalog.await(ctx, func() (err error) {
		req = asked
		if err = t.rules.ApplySession(&req, t.d.catalog.defaultTier()); err == nil {
			pool, err = t.d.catalog.pool(req.Tier, req.Image)
		}
		return err
	})
	if err != nil {
		return info, err
	}
	req.Image = pool.Image
	return t.placeSession(ctx, pool, relay.Opening{Request: req, MaxRunning: t.rules.MaxRunning, AllowRoot: t.rules.AllowsRoot(pool.Tier)}, asked.Limits)
}

// placeSession offers a session to one worker after another.
func (t tenant) placeSession(ctx context.Context, pool queue.Pool, opening relay.Opening, asked schema.Limits) (schema.Session, error) {
	var refusal error = unavailable("no worker of the %s tier with this image can take a session now; try again", pool.Tier)
	hosts := t.d.hosts(pool)
	if len(hosts) == 0 {
		t.d.roster.fresh(ctx)
		hosts = t.d.hosts(pool)
	}
	const most = 8
	for _, host := range hosts[:min(len(hosts), most)] {
		offer := opening
		if host.Format < queue.Format2 && asked.DiskMB == 0 {
			// Such a worker keeps a session's files in memory, so its own default holds.
			offer.Request.Limits.DiskMB = min(offer.Request.Limits.DiskMB, schema.DefaultLimits().DiskMB)
		}
		info, err := t.client(queue.NewSession(pool.Tier, t.Name(), host.Instance)).Open(ctx, offer)
		why, refused := errors.AsType[*schema.Error](err)
		switch {
		case !refused:
			return info, err
		case why.Code == schema.CodeQueueFull, why.Code == schema.CodeUnavailable:
			refusal = why
		case why.Code != schema.CodeSessionLost:
			return info, why
		}
	}
	return schema.Session{}, refusal
}

// hosts puts the least loaded first. Workers of an earlier release come after the
// others, since they give a session no disk and are about to be replaced.
func (d *Dispatcher) hosts(pool queue.Pool) []entry {
	hosts := slices.DeleteFunc(d.roster.offering(pool), func(e entry) bool { return e.Status.Draining })
	rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	load := func(e entry) int {
		if p, _ := e.pool(pool); p.Problem != "" || time.Since(e.at) > 2*queue.Heartbeat {
			return 1 << 30
		}
		if e.Format < queue.Format2 {
			return 1<<20 + e.Status.Sessions
		}
		return e.Status.Sessions
	}
	slices.SortStableFunc(hosts, func(a, b entry) int { return cmp.Compare(load(a), load(b)) })
	return hosts
}

// ListSessions asks every worker. One that has died has no sessions.
func (t tenant) ListSessions(ctx context.Context) ([]schema.Session, error) {
	if !t.d.queue.Connected() {
		return nil, unavailable("the dispatcher cannot reach NATS; try again")
	}
	workers := slices.DeleteFunc(t.d.roster.fresh(ctx), func(e entry) bool {
		return e.Status.Sessions == 0 && time.Since(e.at) < 100*time.Millisecond
	})
	lists, failures := make([][]schema.Session, len(workers)), make([]error, len(workers))
	var asking sync.WaitGroup
	for i, e := range workers {
		asking.Go(func() {
			lists[i], failures[i] = t.client(queue.SessionRef{Tier: e.Tier, Tenant: t.Name(), Instance: e.Instance}).Sessions(ctx)
			if why, ok := errors.AsType[*schema.Error](failures[i]); ok && why.Code == schema.CodeSessionLost {
				failures[i] = nil
			}
		})
	}
	asking.Wait()
	all := append([]schema.Session{}, slices.Concat(lists...)...)
	slices.SortFunc(all, func(a, b schema.Session) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all, t.d.refuse(ctx, cmp.Or(failures...))
}

func (t tenant) GetSession(ctx context.Context, id string) (schema.Session, error) {
	return t.reach(id).Get(ctx)
}

func (t tenant) ExtendSession(ctx context.Context, id string, to schema.Lifetimes) (schema.Session, error) {
	if err := to.Validate(); err != nil {
		return schema.Session{}, err
	}
	return t.reach(id).Extend(ctx, to)
}

func (t tenant) DeleteSession(ctx context.Context, id string) error { return t.reach(id).Delete(ctx) }
