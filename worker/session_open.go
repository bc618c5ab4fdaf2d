//go:build linux

package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// defaultIdleMS is the idle timeout of a session that sets none.
const defaultIdleMS = 15 * 60 * 1000

func (ss *sessions) Open(ctx context.Context, ref queue.SessionRef, o relay.Opening) (schema.Session, error) {
	if ref.Instance != ss.w.instance {
		return schema.Session{}, relay.NoSession(ref.ID)
	}
	h, err := ss.reserve(ctx, ref, o)
	if err != nil {
		return schema.Session{}, err
	}
	if err := h.open(ctx, o); err != nil {
		h.close()
		return schema.Session{}, err
	}
	return h.start(), nil
}

func (h *hosted) open(ctx context.Context, o relay.Opening) error {
	if err := h.takeSeat(ctx, o.MaxRunning, queue.SessionRecord{}); err != nil {
		return err
	}
	req := o.Request
	h.mu.Lock()
	h.restored = o.Restored
	h.mu.Unlock()
	b, err := h.build(ctx, o, req.Snapshot, false)
	if err != nil {
		return err
	}
	req.IdleTimeoutMS = cmp.Or(req.IdleTimeoutMS, defaultIdleMS)
	req.LifetimeMS = cmp.Or(req.LifetimeMS, max(schema.DefaultLifetimeMS, req.IdleTimeoutMS))
	info := schema.Session{
		ID: h.ref.ID, Tier: h.ref.Tier, Image: req.Image, Network: req.Network, Metadata: req.Metadata, Labels: req.Labels,
		OnIdle: cmp.Or(req.OnIdle, schema.IdleDelete), SnapshotEveryMS: req.SnapshotEveryMS, CreatedAt: time.Now().UTC(),
		PauseFilesOnly: req.PauseFilesOnly, Ports: req.Ports, Egress: req.Egress, Snapshot: req.Snapshot,
	}
	if _, tenants := saved.TierOf(req.Snapshot); !tenants {
		info.Snapshot, info.ForkedFrom = o.Ancestor, o.ForkedFrom
	}
	h.install(b, queue.Capped(queue.Extended(info, req.Lifetimes), o.MostLifetimeMS))
	first, err := h.firstSnapshot(ctx, b, req)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if err := h.write(func(r queue.SessionRecord) queue.SessionRecord { return r.On(h.image.pin).Open(h.ss.w.instance, first) }); err != nil {
		return err
	}
	if req.Snapshot != "" {
		h.act(telemetry.ActStartFrom, "snapshot", req.Snapshot, "memory_kept", *b.memoryKept)
	}
	return nil
}

// takeSeat gives a moving session the seat that its last owner passed on, or waits a moment for one.
func (h *hosted) takeSeat(ctx context.Context, maxRunning int, record queue.SessionRecord) error {
	if maxRunning == 0 {
		return nil
	}
	seats := h.ss.w.queue.Seats
	if seat := seats.TakeOver(ctx, h.ref.Tenant, record.Seat); seat != nil {
		h.seat.Store(seat)
		return nil
	}
	seat, err := seats.Take(ctx, h.ref.Tenant, maxRunning)
	if seat == nil && record.State == queue.SessionMoving {
		waiting, cancel := context.WithTimeout(ctx, queue.Heartbeat*3/2)
		defer cancel()
		seat, _ = seats.Await(waiting, h.ref.Tenant, func() int { return maxRunning })
	}
	if seat == nil {
		return cmp.Or[error](err, &schema.Error{Code: schema.CodeQueueFull, RetryAfter: time.Second,
			Message: "the tenant is at its max_running, which counts running sessions and jobs; pause or delete a session, or try again"})
	}
	h.seat.Store(seat)
	return nil
}

// build makes a sandbox, from a snapshot unless the id is empty. It continues
// the session if that snapshot is where the session stopped, and then stands still until thawed.
func (h *hosted) build(ctx context.Context, o relay.Opening, id string, continues bool) (_ *box, err error) {
	ctx = engine.ForTenant(ctx, h.ref.Tenant)
	b := &box{env: o.Request.Env, limits: o.Request.Limits}
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	var network *engine.Network
	if b.proxy, network, err = h.ss.w.openNetwork(o.Request.Network); err != nil {
		return nil, err
	}
	// The session's own rules may have changed since the dispatcher read them.
	if info := h.Info(); info.ID != "" {
		o.Request.Egress = info.Egress
	}
	b.narrow(o.Request.Egress)
	if id != "" {
		ctx, span := telemetry.Span(ctx, "restore")
		err = saved.Refusal(h.restore(ctx, b, o, network, id, continues))
		telemetry.End(span, err)
		return b, err
	}
	sandbox, err := h.image.Host(ctx, o.Request, network, o.AllowRoot)
	if err == nil {
		b.liveSandbox = sandbox
	}
	if ctx.Err() == nil {
		h.image.failed(err)
	}
	return b, err
}

func (h *hosted) restore(ctx context.Context, b *box, o relay.Opening, network *engine.Network, id string, continues bool) error {
	origin, imageChanged, err := h.ss.w.origin(ctx, saved.Scope(h.ref), id, h.image.pool)
	if err != nil {
		return err
	}
	if b.env, err = readEnv(ctx, origin.Parts); err != nil {
		return err
	}
	maps.Copy(b.env, o.Request.Env)
	o.Request.Env = b.env
	origin.Continues, origin.Still = continues, continues
	b.imageChanged = imageChanged || continues && h.Info().ImageChanged
	sandbox, kept, err := h.image.Restore(ctx, o.Request, network, o.AllowRoot, origin)
	if err != nil {
		return err
	}
	if b.liveSandbox, b.memoryKept = sandbox, &kept; !kept {
		b.whyNoMemory = cmp.Or(sandbox.WhyNoMemory(), origin.WhyNoMemory)
	}
	return nil
}

// firstSnapshot gives a new sandbox of a session that is to recover something to recover from.
func (h *hosted) firstSnapshot(ctx context.Context, b *box, req schema.SessionRequest) (queue.Saved, error) {
	if req.SnapshotEveryMS == 0 {
		return queue.Saved{}, nil
	}
	m, _, err := h.save(ctx, b, h.unasked())
	if err == nil {
		h.unsaved.Store(false)
	}
	return saved.Summary(m), err
}

// install makes a sandbox the session's, and returns the one before.
func (h *hosted) install(b *box, info schema.Session) *box {
	info.State, info.Worker, info.Isolation, info.Limits = schema.SessionRunning, h.ss.w.o.Name, h.image.Isolation(), b.limits
	info.MemoryKept, info.MemoryReason, info.ImageChanged = b.memoryKept, b.whyNoMemory, b.imageChanged
	info.ImageDigest, info.PortToken = h.image.pin.Digest, cmp.Or(info.PortToken, rand.Text())
	info.Restored = nil // The record holds it apart.
	h.mu.Lock()
	defer h.mu.Unlock()
	h.info, h.used, h.commanding = info, time.Now(), b.memoryKept != nil && *b.memoryKept
	return h.box.Swap(b)
}

// start lets calls in.
func (h *hosted) start() schema.Session {
	info := h.Info()
	h.billTime()
	h.billCPU(h.life)
	h.mu.Lock()
	h.used = time.Now()
	h.alarm = time.NewTimer(h.remaining())
	h.mu.Unlock()
	h.live.Store(true)
	go h.watch()
	if info.SnapshotEveryMS > 0 {
		go h.keepSaving(time.Duration(info.SnapshotEveryMS) * time.Millisecond)
	}
	h.ss.w.report(h.ref.Tier)
	return info
}
