package dispatcher

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// admitting is how many jobs of a batch are on their way to the store at once, and so may share a sync.
const admitting = 64

// batchRoom lets a batch that is larger than its tenant's queue go in as its own jobs end.
type batchRoom struct {
	// trying is held shared by each try at admission, so its sole holder sees the outcomes of all.
	trying sync.RWMutex
	// line is held by the one member that is waiting for freed.
	line  sync.Mutex
	freed chan struct{}
}

func (r *batchRoom) signal() {
	select {
	case r.freed <- struct{}{}:
	default:
	}
}

// admitAll queues the members in order, until the call ends. It then lets go of the body.
func (b *batch) admitAll() {
	b.pairKeys()
	var next atomic.Int64
	var all sync.WaitGroup
	for range min(admitting, len(b.members), int(cmp.Or(b.Concurrency, admitting))) {
		all.Go(func() {
			for b.takePlace() {
				i := int(next.Add(1)) - 1
				for i < len(b.members) && b.members[i].twin {
					i = int(next.Add(1)) - 1
				}
				if i >= len(b.members) {
					b.returnPlace()
					return
				}
				b.admitMember(&b.members[i], b.Executions[i])
			}
		})
	}
	all.Wait()
	var labels int
	for _, req := range b.Executions {
		for key, value := range req.Labels {
			labels += len(key) + len(value)
		}
	}
	clear(b.Executions)
	budget.Of(b.ctx).Give(b.BodyBytes - int64(labels))
}

// pairKeys gives each member its key, and lets the first with a key stand for the others.
func (b *batch) pairKeys() {
	b.mu.Lock()
	defer b.mu.Unlock()
	firsts, digests := map[string]int{}, map[int]string{}
	for i := range b.members {
		m, key := &b.members[i], b.Key(i)
		m.index, b.Executions[i].IdempotencyKey = i, key
		first, seen := firsts[key]
		if !seen {
			if key != "" {
				firsts[key] = i
			}
			continue
		}
		if digests[first] == "" {
			digests[first] = keyedDigest(b.Executions[first])
		}
		if m.twin = true; digests[first] == keyedDigest(b.Executions[i]) {
			b.members[first].twins = append(b.members[first].twins, i)
		} else {
			b.end(m, queue.KeyConflict())
		}
	}
}

func (b *batch) takePlace() bool {
	if b.places != nil {
		select {
		case b.places <- struct{}{}:
		case <-b.ctx.Done():
		}
	}
	return b.ctx.Err() == nil
}

func (b *batch) returnPlace() {
	if b.places != nil {
		<-b.places
	}
}

func (b *batch) admitMember(m *member, req schema.Request) {
	if !b.Wait {
		b.submitMember(m, req)
		return
	}
	ctx, span := telemetry.Span(b.ctx, "execution")
	m.span = span
	err := b.tryMember(ctx, m, req)
	if wire.HasCode(refusalOf(ctx, err), schema.CodeQueueFull) {
		err = b.awaitRoom(ctx, m, req)
	}
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.end(m, err)
	}
}

// awaitRoom tries again for as long as the batch has jobs whose ends will make room, up to the member's queue timeout.
func (b *batch) awaitRoom(ctx context.Context, m *member, req schema.Request) error {
	b.room.line.Lock()
	defer b.room.line.Unlock()
	limit := b.began.Add(time.Duration(cmp.Or(req.QueueTimeoutMS, schema.DefaultQueueTimeoutMS)) * time.Millisecond)
	for {
		b.room.trying.Lock()
		b.mu.Lock()
		hopeful := b.underWay > 0 && time.Now().Before(limit)
		b.mu.Unlock()
		b.room.trying.Unlock()
		if err := b.tryMember(ctx, m, req); !hopeful || !wire.HasCode(refusalOf(ctx, err), schema.CodeQueueFull) {
			return err
		}
		select {
		case <-b.room.freed:
		case <-time.After(min(queue.Heartbeat, time.Until(limit))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tryMember does what Run does before it waits.
func (b *batch) tryMember(ctx context.Context, m *member, asked schema.Request) error {
	b.room.trying.RLock()
	defer b.room.trying.RUnlock()
	// A batch may take hours to go in, so each job meets the policy of its own moment.
	rules, err := b.d.policy.Load().OfStored(b.Name())
	if err != nil {
		return err
	}
	t, req := tenant{d: b.d, rules: rules}, asked
	job, err := t.prepare(ctx, &req)
	if err != nil {
		earlier, err := b.repeatOr(ctx, asked, false, err)
		if err != nil {
			return err
		}
		return b.follow(ctx, m, earlier.ID)
	}
	// Listening begins before the job exists, so nothing of it can be missed.
	if err := b.watchFor(m, job.Ref()); err != nil {
		return err
	}
	fresh, err := t.admit(ctx, job, req)
	b.mu.Lock()
	if err != nil || !fresh {
		b.unwatch(m)
		b.release(m)
	} else {
		m.fresh = true
		b.accept(m, job, job.Deadline)
	}
	b.mu.Unlock()
	if err != nil || fresh {
		return err
	}
	return b.follow(ctx, m, job.ID)
}

// follow makes a member of the execution that its key already has.
func (b *batch) follow(ctx context.Context, m *member, id string) error {
	e, err := b.find(ctx, id)
	if err == nil && !e.done() {
		err = b.watchFor(m, e.ref)
	}
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	m.ref, m.heard = e.ref, m.heard || e.done()
	b.accept(m, e.job, time.Now()) // It may have ended just before the watch began.
	return nil
}

// accept begins the wait for a member's job. The lock must be held.
func (b *batch) accept(m *member, job *queue.Job, due time.Time) {
	b.underWay++
	if m.accepted, m.job, m.due = true, job, due; m.heard {
		b.end(m, nil)
	}
}

func (b *batch) submitMember(m *member, req schema.Request) {
	result, err := b.Submit(b.ctx, req)
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.ref.ID = result.ID; err == nil {
		// The result of a repeat may be large, so it is read again when its turn comes.
		if result.Large == nil && !result.Status.Final() {
			m.status = &result.Result
		}
		m.accepted = true
		b.underWay++
	}
	b.end(m, err)
}
