package dispatcher

import (
	"cmp"
	"context"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) RollbackSession(ctx context.Context, id string, req schema.RollbackRequest) (schema.Session, error) {
	return serve(ctx, t, "rollback", func(ctx context.Context) (schema.Session, error) {
		if err := req.Validate(); err != nil {
			return schema.Session{}, err
		}
		p, err := t.admitRollback(ctx, id, req.Snapshot)
		if err != nil {
			return schema.Session{}, err
		}
		return visit(ctx, t, id,
			func(c relay.Client, ctx context.Context) (schema.Session, error) { return c.Rollback(ctx, p.Opening) },
			func(record queue.SessionRecord) (schema.Session, error) { return t.wake(ctx, record, p.from) })
	})
}

func (t tenant) admitRollback(ctx context.Context, id, snapshot string) (p placement, err error) {
	info, err := t.GetSession(ctx, id)
	if err != nil {
		return p, err
	}
	if err := t.checkRecorded(ctx, id); err != nil {
		return p, err
	}
	to, err := t.findSnapshot(ctx, snapshot)
	if err != nil {
		return p, err
	}
	if to.Image != info.Image {
		return p, wire.Invalid("snapshot", "snapshot %s is of the image %q, and the session has %q; create a session from it instead",
			snapshot, cmp.Or(to.Image, queue.HostImage), cmp.Or(info.Image, queue.HostImage))
	}
	if (to.ImageOwner != "" || info.ImageDigest != "") && to.ImageDigest != info.ImageDigest {
		return p, wire.Invalid("snapshot", "snapshot %s is of another build of the image %q than the session; create a session from it instead", snapshot, info.Image)
	}
	if p, err = t.admitLike(ctx, info, requestLike(info)); err != nil {
		return p, err
	}
	p.Request.Snapshot = snapshot
	p.from, err = t.bring(ctx, to, info.Tier)
	return p, err
}
