package dispatcher

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// moveFor is how long a session looks for a worker with room, before it waits for a call.
	moveFor = time.Minute
	// maxTended bounds the sessions that one dispatcher settles or moves at once.
	maxTended = 16
)

// keeper follows the records of sessions, and acts on those that nobody calls: it
// ends, recovers and moves them. Every dispatcher has one, and of their writes one wins.
type keeper struct {
	d *Dispatcher
	// following guards the next two.
	following  sync.Mutex
	connection uint64
	marks      map[schema.Tier]uint64
	// metNewer is set once it has passed over a record of a later release.
	metNewer atomic.Bool
	// moving holds since when each session has been seen to wait for a worker.
	moving map[string]time.Time
	room   *semaphore.Weighted
	// tended holds the ids of the sessions in hand.
	tended sync.Map
}

func newKeeper(d *Dispatcher) *keeper {
	return &keeper{d: d, marks: map[schema.Tier]uint64{}, room: semaphore.NewWeighted(maxTended)}
}

func (k *keeper) tend(ctx context.Context) {
	if !k.d.queue.Connected() {
		return
	}
	_ = k.follow(ctx) // The next round goes on from there.
	moving := map[string]time.Time{}
	for _, ref := range k.d.ledger.find(func(r queue.SessionRecord) bool { return r.State == queue.SessionMoving || k.d.unsettled(r) }) {
		since, seen := k.moving[ref.ID]
		if !seen {
			since = time.Now()
		}
		moving[ref.ID] = since
		if _, taken := k.tended.LoadOrStore(ref.ID, nil); !taken {
			k.d.background.Go(func() {
				defer k.tended.Delete(ref.ID)
				if err := k.settle(ctx, ref, since); err != nil && !errors.Is(err, errChanged) {
					k.d.log.Debug("a session waits for a worker", "session", ref.ID, "error", err)
				}
			})
		}
	}
	k.moving = moving
}

// follow starts again after a reconnection, since the server may be another, with an empty store.
func (k *keeper) follow(ctx context.Context) (err error) {
	k.following.Lock()
	defer k.following.Unlock()
	if now := k.d.queue.Connections(); now != k.connection {
		k.connection = now
		clear(k.marks)
		k.d.ledger.forget()
	}
	for _, tier := range k.d.served.tiers() {
		records, mark, newer, failure := k.d.queue.Sessions.Since(ctx, tier, k.marks[tier])
		for _, record := range records {
			k.d.ledger.note(record)
		}
		if newer {
			k.metNewer.Store(true)
		}
		k.marks[tier], err = mark, errors.Join(err, failure)
	}
	return err
}

func (k *keeper) settle(ctx context.Context, ref queue.SessionRef, since time.Time) error {
	if err := k.room.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.room.Release(1)
	record, err := k.d.session(ctx, ref)
	if err != nil || record.State != queue.SessionMoving {
		return err
	}
	if err = k.move(ctx, record); err != nil && time.Since(since) > moveFor && ctx.Err() == nil {
		return k.d.rewrite(ctx, record, record.Park())
	}
	return err
}

// move takes no worker that would lose the memory or change the image, since a better one may yet start.
func (k *keeper) move(ctx context.Context, record queue.SessionRecord) error {
	rules, err := k.d.policy.Load().OfStored(record.Ref.Tenant)
	if err != nil {
		return err
	}
	t := tenant{d: k.d, rules: rules}
	p, err := t.readmit(ctx, record)
	if err != nil {
		return err
	}
	_, err = t.resume(ctx, record, p, slices.DeleteFunc(k.d.hosts(p), func(e entry) bool {
		_, known := e.Memory[p.pool.Image]
		return !known || !p.keepsMemory(e) || !p.keepsImage(e)
	}))
	return err
}
