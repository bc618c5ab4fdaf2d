package dispatcher

import (
	"cmp"
	"context"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// forkTTL is how long the snapshot of a fork outlives a dispatcher that dies.
	forkTTL = time.Hour
	// maxLifetime is the most that a request may ask for.
	maxLifetime = 7 * 24 * time.Hour
	// parallelForks is how many copies start, or are deleted again, at once.
	parallelForks = 16
)

func (t tenant) ForkSession(ctx context.Context, id string, req schema.ForkRequest) ([]schema.Session, error) {
	return t.ForkAs(ctx, id, req, func(*schema.SessionRequest) {})
}

func (t tenant) ForkAs(ctx context.Context, id string, req schema.ForkRequest, adjust func(*schema.SessionRequest)) ([]schema.Session, error) {
	return serve(ctx, t, "fork", func(ctx context.Context) ([]schema.Session, error) {
		if err := req.Validate(); err != nil {
			return nil, err
		}
		info, err := t.GetSession(ctx, id)
		if err != nil {
			return nil, err
		}
		like := requestLike(info)
		like.LifetimeMS = max(1, min(info.ExpiresAt.Sub(info.CreatedAt), maxLifetime).Milliseconds())
		p, err := t.admitLike(ctx, info, like)
		if err != nil {
			return nil, err
		}
		p.ForkedFrom, p.Ancestor = id, info.Snapshot
		forks, err := t.withinSessions(ctx, max(req.Count, 1), func() ([]schema.Session, error) {
			ref, saving, err := t.admitSaving(ctx, id, schema.SnapshotRequest{})
			if err != nil {
				return nil, err
			}
			saving.Private, saving.KeepsEgress, saving.TTL = true, true, forkTTL
			m, err := t.save(ctx, ref, saving)
			if err != nil {
				return nil, err
			}
			defer t.d.discard(ctx, ref, m.ID)
			p.from, p.Request.Snapshot, p.Restored = saved.Summary(m), m.ID, m.Restored
			return t.openAll(ctx, p, max(req.Count, 1), adjust)
		})
		if err == nil {
			t.d.act(telemetry.ActFork, t.Name(), info.Tier, "session", id, "snapshot", p.from.ID, "count", len(forks))
		}
		return forks, err
	})
}

// openAll makes all of the sessions, or none. It sees each opening through, so
// that it knows what to delete.
func (t tenant) openAll(ctx context.Context, p placement, count int, adjust func(*schema.SessionRequest)) ([]schema.Session, error) {
	made, lasting := make([]schema.Session, count), context.WithoutCancel(ctx)
	opening, wanted := errgroup.WithContext(ctx)
	opening.SetLimit(parallelForks)
	for i := range made {
		p := p
		p.Request.Metadata = maps.Clone(p.Request.Metadata)
		adjust(&p.Request)
		opening.Go(func() (err error) {
			if err = wanted.Err(); err == nil {
				made[i], err = t.open(lasting, p)
			}
			return err
		})
	}
	err := cmp.Or(opening.Wait(), ctx.Err())
	if err == nil {
		return made, nil
	}
	t.deleteAll(lasting, made)
	return nil, err
}

// deleteAll undoes a call that failed after it had made sessions.
func (t tenant) deleteAll(ctx context.Context, made []schema.Session) {
	var deleting errgroup.Group
	deleting.SetLimit(parallelForks)
	for _, info := range made {
		if info.ID != "" {
			deleting.Go(func() error { return t.DeleteSession(ctx, info.ID) })
		}
	}
	if err := deleting.Wait(); err != nil {
		t.d.log.Warn("could not delete a session that a failed call had made", "tenant", t.Name(), "error", err)
	}
}
