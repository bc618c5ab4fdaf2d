//go:build linux

package worker

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/schema"
)

// sessions holds those that the worker hosts. A session takes memory and one of its
// tenant's seats, but no slot.
type sessions struct {
	w      *Worker
	tenure *queue.Tenure
	// saving bounds the snapshots that nobody asked for.
	saving *semaphore.Weighted

	mu sync.Mutex
	// all also holds sessions that are arriving, which have no sandbox yet.
	all map[string]*hosted
	// lost remembers sessions with no record whose sandbox died.
	lost map[string]time.Time
}

func newSessions(w *Worker) *sessions {
	return &sessions{
		w: w, tenure: w.queue.Sessions.Tenure(w.instance), saving: semaphore.NewWeighted(int64(2 * runtime.GOMAXPROCS(0))),
		all: map[string]*hosted{}, lost: map[string]time.Time{},
	}
}

var errNoRoom = &schema.Error{Code: schema.CodeQueueFull, RetryAfter: time.Second,
	Message: "the workers have no room for another session; delete one, ask for less memory_mb, or try again"}

// reserve fetches a session's image, and makes room for it. The caller starts it or closes it.
func (ss *sessions) reserve(ctx context.Context, ref queue.SessionRef, o relay.Opening) (_ *hosted, err error) {
	w := ss.w
	if !w.takesWork() {
		return nil, w.closedToWork()
	}
	if o.Pin.Set() && len(ss.list()) >= w.o.MaxSessions && ss.get(ref.ID) == nil {
		return nil, errNoRoom
	}
	held, err := w.sessionImage(ctx, ref, o.Request.Image, o.Pin)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			held.release()
		}
	}()
	if err := w.checkSessionSize(held.pool, o.Request.Limits); err != nil {
		return nil, err
	}
	h := &hosted{
		ss: ss, ref: ref, image: held, imageName: o.Request.Image, memoryMB: reservationMB(held.pool, o.Request.Limits), closed: make(chan struct{}),
		record: queue.SessionRecord{Ref: ref}, quota: o.Quota, attached: map[*attachment]bool{},
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	switch {
	case !w.takesWork():
		return nil, w.closedToWork()
	case ss.all[ref.ID] != nil:
		return nil, h.absent()
	case len(ss.all) >= w.o.MaxSessions || !w.scheduler.reserveSession(h.memoryMB, len(ss.all) == 0):
		return nil, errNoRoom
	}
	h.life, h.die = context.WithCancel(w.life)
	ss.all[ref.ID] = h
	return h, nil
}

func (w *Worker) closedToWork() error {
	if w.draining.Err() == nil {
		return schema.Errorf(schema.CodeUnavailable, "worker %s is cordoned; try again", w.o.Name)
	}
	return w.shuttingDown()
}

func (w *Worker) shuttingDown() error {
	return schema.Errorf(schema.CodeUnavailable, "worker %s is shutting down; try again", w.o.Name)
}

func (ss *sessions) Find(ctx context.Context, ref queue.SessionRef) (relay.Hosted, error) {
	ctx, cancel := context.WithTimeout(ctx, entryWait)
	defer cancel()
	h := ss.get(ref.ID)
	switch {
	case h != nil && h.ref == ref && h.live.Load() && (!ref.Recorded() || !h.box.Load().dead()):
		return h, h.confirm(ctx)
	case h == nil && ref.Recorded():
		_ = ss.disown(ctx, ref) // The dispatcher asks again.
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if _, lost := ss.lost[ref.ID]; lost {
		return nil, relay.Lost(ref.ID, "its sandbox has died or its worker is shutting down")
	}
	return nil, &relay.Absent{Refusal: relay.NoSession(ref.ID)}
}

// List leaves out the sessions that may have moved on.
func (ss *sessions) List(tier schema.Tier, tenant string) (list []schema.Session) {
	for _, h := range ss.list() {
		if h.ref.Tier == tier && h.ref.Tenant == tenant && h.live.Load() && h.unchallenged() {
			list = append(list, h.Info())
		}
	}
	return list
}

func (ss *sessions) get(id string) *hosted {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.all[id]
}

func (ss *sessions) list() []*hosted {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.all))
}

func (ss *sessions) count(tier schema.Tier) (all, unrecorded int) {
	for _, h := range ss.list() {
		if h.ref.Tier == tier {
			if all++; !h.ref.Recorded() {
				unrecorded++
			}
		}
	}
	return all, unrecorded
}

// renew keeps the lease and the seats, and after a gap finds out which sessions have moved on.
func (ss *sessions) renew() {
	all := ss.list()
	if slices.ContainsFunc(all, func(h *hosted) bool { return h.ref.Recorded() }) {
		go ss.tenure.Renew(ss.w.life)
	}
	for _, h := range all {
		if seat := h.seat.Load(); seat != nil {
			go seat.Renew(ss.w.life)
		}
		if h.billDue(billEvery) {
			go h.billIfOpen(h.life)
		}
		if h.live.Load() && !h.unchallenged() && h.writing.TryLock() {
			go func() {
				defer h.writing.Unlock()
				_, _, _ = h.writeLocked(unchanged) // The next heartbeat tries again.
			}()
		}
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	maps.DeleteFunc(ss.lost, func(_ string, at time.Time) bool { return time.Since(at) > time.Hour })
}

// wait returns once every session has closed, as all do when the worker's life ends.
func (ss *sessions) wait() {
	for _, h := range ss.list() {
		<-h.closed
	}
}
