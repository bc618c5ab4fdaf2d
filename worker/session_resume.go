//go:build linux

package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Resume returns a *relay.Absent if the session turns out not to be paused.
func (ss *sessions) Resume(ctx context.Context, ref queue.SessionRef, o relay.Opening) (schema.Session, error) {
	if earlier := ss.get(ref.ID); earlier != nil && earlier.life.Err() != nil {
		<-earlier.closed
	}
	h, err := ss.reserve(ctx, ref, o)
	if err != nil {
		return schema.Session{}, err
	}
	if err := h.claim(ctx, o); err != nil {
		h.close()
		return schema.Session{}, err
	}
	claimed := h.record
	if err := h.resume(ctx, o); err != nil {
		h.giveUp(claimed)
		return schema.Session{}, err
	}
	return h.start(), nil
}

// claim comes before the sandbox, so that no two workers have one at once.
func (h *hosted) claim(ctx context.Context, o relay.Opening) error {
	w := h.ss.w
	record, err := w.queue.Sessions.Record(ctx, h.ref)
	if err != nil {
		return err
	}
	if !record.Asleep() || record.Epoch != o.Epoch {
		return h.absent()
	}
	if err := h.takeSeat(ctx, o.MaxRunning, record); err != nil {
		return err
	}
	if _, err := h.ss.tenure.Hold(ctx); err != nil {
		return err
	}
	now, won, err := w.queue.Sessions.Write(w.life, record.Claim(w.instance))
	if !won {
		return cmp.Or(err, h.absent())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.record, h.info, h.restored = now, now.Info, now.Restored
	return nil
}

func (h *hosted) resume(ctx context.Context, o relay.Opening) error {
	last, rollback := h.record.Saved, o.Request.Snapshot
	b, err := h.build(ctx, o, cmp.Or(rollback, last.ID), rollback == "")
	if rollback == "" && wire.HasCode(err, schema.CodeNotFound) {
		return saved.Missing(h.ref.ID)
	}
	if err != nil {
		return err
	}
	info := queue.Capped(h.Info(), o.MostLifetimeMS)
	if info.Snapshot = cmp.Or(rollback, info.Snapshot); info.PauseAfterMS > 0 {
		info.PausesAt = time.Now().Add(max(time.Duration(info.PauseAfterMS)*time.Millisecond, leastStay)).UTC()
	}
	h.install(b, info)
	act := telemetry.ActResume
	if rollback != "" {
		act, h.restored = telemetry.ActRollback, nil
		if last, err = h.firstSnapshot(ctx, b, o.Request); err != nil {
			return err
		}
	}
	if err := h.write(func(r queue.SessionRecord) queue.SessionRecord { return r.On(h.image.pin).Resume(last) }); err != nil {
		return err
	}
	// Until now a dispatcher might have let another worker resume it.
	if err := h.confirm(h.life); err != nil {
		return err
	}
	b.Thaw(h.life)
	h.act(act, "snapshot", cmp.Or(rollback, last.ID), "memory_kept", *b.memoryKept)
	return nil
}

// giveUp leaves a claimed session paused, as it was. Should the write fail, disown mends the record.
func (h *hosted) giveUp(claimed queue.SessionRecord) {
	h.box.Swap(nil).close() // The write may take long.
	h.mu.Lock()
	h.info, h.restored = claimed.Info, claimed.Restored
	h.mu.Unlock()
	_ = h.write(func(r queue.SessionRecord) queue.SessionRecord {
		if r.State == queue.SessionRunning { // A write that seemed to fail was stored. No call has come since.
			return r.Pause(claimed.Saved)
		}
		return r.Park()
	})
	h.close()
}

// Rollback makes the new sandbox first, so that the session is whole if that fails.
func (h *hosted) Rollback(ctx context.Context, o relay.Opening) (schema.Session, error) {
	err := h.exclusively(ctx, o.Quota, func() error {
		b, err := h.build(ctx, o, o.Request.Snapshot, false)
		if err != nil {
			return err
		}
		first, err := h.firstSnapshot(ctx, b, o.Request)
		if err == nil {
			err = h.write(func(r queue.SessionRecord) queue.SessionRecord {
				r.Restored, r.Info.Snapshot = nil, o.Request.Snapshot
				return r.Amend(first)
			})
		}
		if err != nil {
			h.unsaved.Store(true)
			b.close()
			return err
		}
		h.detach(schema.Errorf(schema.CodeConflict, "session %s was rolled back", h.ref.ID))
		info := h.Info()
		info.Snapshot = o.Request.Snapshot
		h.billCPU(ctx)
		old := h.install(b, info)
		h.billCPU(ctx)
		old.close()
		h.auditNetwork(old)
		if h.life.Err() != nil {
			b.close() // The session was closed meanwhile, perhaps with the old sandbox.
			return h.absent()
		}
		h.mu.Lock()
		h.restored = nil
		h.mu.Unlock()
		h.act(telemetry.ActRollback, "snapshot", o.Request.Snapshot, "memory_kept", *b.memoryKept)
		return nil
	})
	return h.Info(), err
}
