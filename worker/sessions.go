//go:build linux

package worker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/schema"
)

// The lifetimes of a session that sets none.
const (
	defaultIdleMS     = 15 * 60 * 1000
	defaultLifetimeMS = 24 * 3600 * 1000
)

// sessions is the worker's relay.Host. A session takes memory and one of its
// tenant's seats, but no slot.
type sessions struct {
	w *Worker

	mu sync.Mutex
	// all also holds sessions that are being opened, which have no sandbox yet.
	all map[string]*hosted
	// lost remembers sessions whose sandbox died.
	lost map[string]time.Time
}

func newSessions(w *Worker) *sessions {
	return &sessions{w: w, all: map[string]*hosted{}, lost: map[string]time.Time{}}
}

func (ss *sessions) Open(ctx context.Context, ref queue.SessionRef, o relay.Opening) (schema.Session, error) {
	req := o.Request
	p := ss.w.pool(queue.Pool{Tier: ref.Tier, Image: req.Image})
	if p == nil || ref.Instance != ss.w.instance {
		return schema.Session{}, schema.Errorf(schema.CodeUnavailable, "worker %s does not have the image %q", ss.w.o.Name, req.Image)
	}
	h := &hosted{ss: ss, ref: ref, pool: p, memoryMB: p.MemoryMB(req.Limits), closed: make(chan struct{})}
	// A microVM holds on to what it once touched. Elsewhere memory comes back,
	// and sessions are seldom all at their limits together.
	if ref.Tier != schema.TierMicroVM {
		h.memoryMB /= 4
	}
	if err := ss.reserve(h); err != nil {
		return schema.Session{}, err
	}
	if err := cmp.Or(h.open(ctx, p, o), ctx.Err()); err != nil {
		h.close()
		return schema.Session{}, err
	}
	req.IdleTimeoutMS = cmp.Or(req.IdleTimeoutMS, defaultIdleMS)
	req.LifetimeMS = cmp.Or(req.LifetimeMS, max(defaultLifetimeMS, req.IdleTimeoutMS))
	h.info = schema.Session{
		ID: ref.ID, Tier: ref.Tier, Image: req.Image, Isolation: p.Isolation(), Worker: ss.w.o.Name,
		Limits: req.Limits, Network: req.Network, Metadata: req.Metadata, CreatedAt: time.Now().UTC(),
	}
	info := h.Extend(req.Lifetimes)
	h.live.Store(true)
	go h.watch()
	ss.w.report(ref.Tier)
	return info, nil
}

func (ss *sessions) reserve(h *hosted) error {
	w := ss.w
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if w.draining.Err() != nil {
		return schema.Errorf(schema.CodeUnavailable, "worker %s is shutting down; try again", w.o.Name)
	}
	if len(ss.all) >= w.o.MaxSessions || !w.scheduler.reserveSession(h.memoryMB, len(ss.all) == 0) {
		return &schema.Error{Code: schema.CodeQueueFull, RetryAfter: time.Second,
			Message: "the workers have no room for another session; delete one, ask for less memory_mb, or try again"}
	}
	ss.all[h.ref.ID] = h
	return nil
}

func (h *hosted) open(ctx context.Context, p *pool, o relay.Opening) error {
	w := h.ss.w
	if o.MaxRunning > 0 {
		seat, err := w.queue.Seats.Take(ctx, h.ref.Tenant, o.MaxRunning)
		if seat == nil {
			return cmp.Or[error](err, &schema.Error{Code: schema.CodeQueueFull, RetryAfter: time.Second,
				Message: "the tenant is at its max_running, which counts sessions and running jobs; delete a session or try again"})
		}
		h.seat.Store(seat)
	}
	proxy, network, err := w.openNetwork(o.Request.Network)
	if err != nil {
		return err
	}
	h.proxy = proxy
	sandbox, err := p.Host(ctx, o.Request, network, o.AllowRoot)
	if err == nil {
		h.sandbox = sandbox
	} else if _, refused := errors.AsType[*schema.Error](err); !refused && ctx.Err() == nil {
		p.fault(err)
	}
	return err
}

func (ss *sessions) Find(ref queue.SessionRef) (relay.Hosted, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if h := ss.all[ref.ID]; h != nil && h.ref == ref && h.live.Load() {
		return h, nil
	}
	if _, lost := ss.lost[ref.ID]; lost {
		return nil, relay.Lost(ref.ID, "its sandbox has died or its worker is shutting down")
	}
	return nil, relay.NoSession(ref.ID)
}

func (ss *sessions) List(tier schema.Tier, tenant string) (list []schema.Session) {
	for _, h := range ss.snapshot() {
		if h.ref.Tier == tier && h.ref.Tenant == tenant && h.live.Load() {
			list = append(list, h.Info())
		}
	}
	return list
}

func (ss *sessions) snapshot() []*hosted {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.all))
}

func (ss *sessions) count(tier schema.Tier) int {
	return len(slices.DeleteFunc(ss.snapshot(), func(h *hosted) bool { return h.ref.Tier != tier }))
}

func (ss *sessions) renew() {
	for _, h := range ss.snapshot() {
		if seat := h.seat.Load(); seat != nil {
			go seat.Renew(ss.w.life)
		}
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	maps.DeleteFunc(ss.lost, func(_ string, at time.Time) bool { return time.Since(at) > time.Hour })
}

// wait returns once every session has closed, as all do when the worker's life ends.
func (ss *sessions) wait() {
	for _, h := range ss.snapshot() {
		<-h.closed
	}
}
