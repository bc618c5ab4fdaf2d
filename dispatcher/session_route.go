package dispatcher

import (
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// routeLimit is how long a call waits for a session that moves or recovers.
const routeLimit = 15 * time.Minute

var (
	// errChanged sends a call back to its session's record.
	errChanged = errors.New("the session's record has changed")
	// errInterrupted is for a call that may not be repeated, in a session that goes on.
	errInterrupted = unavailable("the session's worker or sandbox failed during the call, which may or may not have had its effect; the session goes on")
)

// whenAsleep answers a call to a session that no worker has, or returns errChanged.
type whenAsleep func(context.Context, queue.SessionRecord) error

func (d *Dispatcher) clientOf(ref queue.SessionRef) relay.Client {
	return relay.Client{Calls: d.queue.Calls, Ref: ref, Gone: func(instance string) bool { return d.roster.gone(instance, ref.Tier) }}
}

// reach returns a client that follows the session. One with no record stays on the
// worker that its id names.
func (t tenant) reach(id string, asleep whenAsleep) relay.Client {
	ref, ok := queue.ParseSession(t.Name(), id)
	if !ok {
		return relay.Client{Err: relay.NoSession(id)}
	}
	c := t.d.clientOf(ref)
	if ref.Recorded() {
		c.Route = func(ctx context.Context, try func(instance string) error) error {
			return t.route(ctx, ref, try, asleep)
		}
	}
	return c
}

// visit makes a call that has an answer whether or not the session is running.
func visit[V any](ctx context.Context, t tenant, id string,
	running func(relay.Client, context.Context) (V, error), asleep func(queue.SessionRecord) (V, error),
) (V, error) {
	var answer *V
	value, err := running(t.reach(id, func(_ context.Context, record queue.SessionRecord) error {
		value, err := asleep(record)
		if err == nil {
			answer = &value
		}
		return err
	}), ctx)
	if answer != nil {
		return *answer, nil
	}
	return value, err
}

// route tries the owner that was last heard of, and reads the record only if that fails.
func (t tenant) route(ctx context.Context, ref queue.SessionRef, try func(instance string) error, asleep whenAsleep) error {
	owner, limit := t.d.ledger.owner(ref.ID), time.Now().Add(routeLimit)
	for pause := time.Duration(0); time.Now().Before(limit); pause = min(2*pause+time.Millisecond, queue.Heartbeat/4) {
		if t.d.roster.present(owner, ref.Tier) {
			err := try(owner)
			absent, ok := errors.AsType[*relay.Absent](err)
			if !ok {
				return err
			}
			if absent.Begun {
				return t.interrupted(ctx, ref, absent)
			}
		}
		if !queue.Sleep(ctx, pause) {
			return ctx.Err()
		}
		record, err := t.d.session(ctx, ref)
		switch owner = record.Owner; {
		case err != nil:
		case record.State == queue.SessionLost:
			return relay.Lost(ref.ID, record.Reason)
		case record.Asleep():
			if err = asleep(ctx, record); err == nil {
				return nil
			}
			owner = t.d.ledger.owner(ref.ID)
		case owner == "":
			return relay.NoSession(ref.ID)
		}
		if err != nil && !errors.Is(err, errChanged) {
			return refusalOf(ctx, err)
		}
	}
	return unavailable("session %s is still moving or recovering; try again", ref.ID)
}

// interrupted waits to learn whether a session has outlived a call that broke off.
func (t tenant) interrupted(ctx context.Context, ref queue.SessionRef, absent *relay.Absent) error {
	switch _, err := t.GetSession(ctx, ref.ID); {
	case err == nil:
		return errInterrupted
	case wire.HasCode(err, schema.CodeNotFound):
		return absent.Refusal
	default:
		return err
	}
}
