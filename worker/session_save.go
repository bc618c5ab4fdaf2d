//go:build linux

package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// saving says how to take a snapshot.
type saving struct {
	relay.Saving
	// whyNoMemory is the reason, if Memory is false through no wish of the caller.
	whyNoMemory string
	// still leaves the session's programs stopped.
	still   bool
	urgency snapshot.Urgency
}

func (h *hosted) unasked() saving {
	h.mu.Lock()
	defer h.mu.Unlock()
	return saving{Saving: relay.Saving{Quota: h.quota, Private: true}}
}

// exclusively waits for the calls in progress, and admits none while it acts.
func (h *hosted) exclusively(ctx context.Context, quota int64, act func() error) error {
	defer h.occupy()()
	if err := h.gate.shut(ctx); err != nil {
		return err
	}
	defer h.gate.open()
	if err := h.confirm(ctx); err != nil {
		return err
	}
	h.mu.Lock()
	h.quota = quota
	h.mu.Unlock()
	err := act()
	if err != nil && (h.life.Err() != nil || h.box.Load().dead()) {
		return h.absent()
	}
	return err
}

func (h *hosted) checkMemory(s relay.Saving) error {
	if offer, whyNot := h.image.Memory(); offer == "" && s.Memory != nil && *s.Memory {
		return saved.NoMemory(whyNot)
	}
	return nil
}

func (h *hosted) Snapshot(ctx context.Context, s relay.Saving) (id string, err error) {
	if s.Private && !s.KeepsEgress && len(h.Info().Egress.Deny) > 0 {
		return "", schema.Errorf(schema.CodeUnavailable, "this dispatcher would fork the session without its egress rules; upgrade it")
	}
	if err := h.checkMemory(s); err != nil {
		return "", err
	}
	err = h.exclusively(ctx, s.Quota, func() error {
		m, _, err := h.save(ctx, h.box.Load(), saving{Saving: s})
		if err != nil {
			return err
		}
		if err := h.confirm(h.life); err != nil {
			h.ss.w.discard(h.ref, m.ID)
			return err
		}
		id = m.ID
		h.actOn(telemetry.ActSnapshot, m)
		return nil
	})
	return id, err
}

func (h *hosted) Pause(ctx context.Context, s relay.Saving) (schema.Session, error) {
	if !h.ref.Recorded() {
		return schema.Session{}, relay.Unrecorded(h.ref.ID)
	}
	if err := h.checkMemory(s); err != nil {
		return schema.Session{}, err
	}
	s.Private = true
	err := h.exclusively(ctx, s.Quota, func() error {
		h.detach(h.pausing())
		return h.setAside(ctx, saving{Saving: s}, queue.SessionRecord.Pause, telemetry.ActPause)
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.record.Session(), err
}

func (h *hosted) pausing() error {
	return schema.Errorf(schema.CodeConflict, "session %s is being paused; call again to resume it", h.ref.ID)
}

// setAside ends the stay with a snapshot. The gate is shut. After an error the session runs on.
func (h *hosted) setAside(ctx context.Context, how saving, change func(queue.SessionRecord, queue.Saved) queue.SessionRecord, act telemetry.Act) error {
	how.still = true
	h.billCPU(ctx)
	m, thaw, err := h.save(ctx, h.box.Load(), how)
	if err != nil {
		return err
	}
	if err := h.adopt(m, change); err != nil {
		if !isAbsent(err) { // Else this copy has been destroyed.
			h.standStill() // The record may say that it is paused.
			thaw()
		}
		return err
	}
	h.actOn(act, m)
	h.close()
	h.ss.w.report(h.ref.Tier)
	return nil
}

// checkpoint replaces the snapshot from which the session would recover. The gate is shut.
func (h *hosted) checkpoint(ctx context.Context) error {
	if err := h.confirm(ctx); err != nil {
		return err
	}
	m, _, err := h.save(ctx, h.box.Load(), h.unasked())
	if err == nil {
		err = h.adopt(m, queue.SessionRecord.Amend)
	}
	if err == nil {
		h.actOn(telemetry.ActCheckpoint, m)
	}
	return err
}

// adopt makes a snapshot the session's own.
func (h *hosted) adopt(m snapshot.Manifest, change func(queue.SessionRecord, queue.Saved) queue.SessionRecord) error {
	err := h.write(func(r queue.SessionRecord) queue.SessionRecord { return change(r, saved.Summary(m)) })
	h.mu.Lock()
	recorded := h.record.Saved.ID
	h.mu.Unlock()
	if h.unsaved.Store(err != nil); isAbsent(err) && recorded != m.ID {
		h.ss.w.discard(h.ref, m.ID)
	}
	return err
}

// save stores a snapshot of a sandbox. If how.still is set and there is no error,
// its programs stand still until thaw is called.
func (h *hosted) save(ctx context.Context, b *box, how saving) (m snapshot.Manifest, thaw func(), err error) {
	ctx, span := telemetry.Span(ctx, "save")
	defer func() {
		if err = saved.Refusal(err); err != nil {
			h.unsaved.Store(true)
			thaw()
		}
		telemetry.End(span, err)
	}()
	if b.Changed(ctx) {
		h.unsaved.Store(true)
	}
	to := h.ss.w.snapshots.Begin(saved.Scope(h.ref))
	defer to.Abort()
	to.SetQuota(how.Quota)
	to.SetUrgency(how.urgency)
	taken := time.Now()
	result, thaw, err := how.run(ctx, b, to)
	if err == nil {
		err = putEnv(ctx, to, b.env)
	}
	if err == nil && h.live.Load() {
		err = h.confirm(ctx)
	}
	if err == nil {
		m, _, err = to.Commit(ctx, h.manifest(b, how, result, taken))
	}
	return m, thaw, err
}

func (how saving) run(ctx context.Context, b *box, to snapshot.Sink) (result engine.Saved, thaw func(), err error) {
	memory := how.Memory == nil || *how.Memory
	if how.still {
		result, thaw, err = b.Pause(ctx, to, memory)
	} else {
		result, err = b.Save(ctx, to, memory)
	}
	if thaw == nil {
		thaw = func() {}
	}
	switch {
	case err != nil || result.Memory != "":
	case !memory:
		result.WhyNoMemory = cmp.Or(how.whyNoMemory, saved.FilesOnly)
	case how.Memory != nil:
		err = saved.NoMemory(result.WhyNoMemory)
	}
	return result, thaw, err
}

func (h *hosted) manifest(b *box, how saving, result engine.Saved, taken time.Time) snapshot.Manifest {
	m := snapshot.Manifest{
		Session: h.ref.ID, Parent: h.Info().Snapshot, Labels: saved.Labels(h.ss.w.o.Name, result.WhyNoMemory), Restored: h.Info().Restored,
		Image: h.imageName, ImageDigest: h.image.digest, ImageOwner: h.image.pin.Owner, ImageTrusted: h.image.pin.Trusted,
		Limits: b.limits, CreatedAt: taken.UTC(), Memory: result.Memory, State: result.State,
	}
	saved.Name(&m, h.ref, how.Saving)
	return m
}

func (h *hosted) actOn(act telemetry.Act, m snapshot.Manifest) {
	h.act(act, "snapshot", m.ID, "memory_kept", m.Memory != "", "stored_bytes", m.StoredBytes)
}
