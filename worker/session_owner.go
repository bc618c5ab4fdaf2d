//go:build linux

package worker

import (
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/telemetry"
)

// transition is one of queue.SessionRecord's.
type transition func(queue.SessionRecord) queue.SessionRecord

func unchanged(r queue.SessionRecord) queue.SessionRecord { return r.Amend(r.Saved) }

func (h *hosted) absent() error { return &relay.Absent{Refusal: relay.NoSession(h.ref.ID)} }

// write changes the session's record, and deletes the snapshot that it no longer
// names. If the session has moved on, this copy is destroyed.
func (h *hosted) write(change transition) error {
	if !h.ref.Recorded() {
		return nil
	}
	h.writing.Lock()
	old, now, err := h.writeLocked(change)
	h.writing.Unlock()
	if err == nil && now.Saved.ID != old.Saved.ID {
		h.ss.w.discard(h.ref, old.Saved.ID)
	}
	return err
}

func (h *hosted) writeLocked(change transition) (old, now queue.SessionRecord, err error) {
	w := h.ss.w
	for h.life.Err() == nil {
		term, err := h.ss.tenure.Hold(h.life)
		if err != nil {
			return old, now, err
		}
		h.mu.Lock()
		old = h.record
		old.Info, old.Restored = h.info, h.restored
		h.mu.Unlock()
		now, won, err := w.queue.Sessions.Write(w.life, change(old))
		if err != nil {
			h.confirmed.Store(0) // It may have been stored.
			return old, now, err
		}
		h.mu.Lock()
		h.record = now
		h.mu.Unlock()
		switch {
		case won && now.Owner == "":
			h.live.Store(false)
			h.die()
			return old, now, nil
		case won:
			h.confirmed.Store(term)
			return old, now, nil
		case now.Owner != w.instance || now.Epoch != old.Epoch:
			w.log.Warn("destroying a copy of a session that has moved on", "session", h.ref.ID, "state", string(now.State))
			h.act(telemetry.ActFenced)
			h.close()
		}
	}
	return old, now, h.absent()
}

// confirm returns nil if the session is this worker's. That costs nothing while
// the lease holds. After a gap it takes a write, which also defeats a dispatcher
// that has seen the gap and is about to take the session.
func (h *hosted) confirm(ctx context.Context) error {
	for h.life.Err() == nil {
		if h.unchallenged() {
			return nil
		}
		h.writing.Lock()
		var err error
		if !h.unchallenged() {
			_, _, err = h.writeLocked(unchanged)
		}
		h.writing.Unlock()
		if err != nil && h.life.Err() == nil && !queue.Sleep(ctx, queue.Heartbeat/4) {
			break
		}
	}
	return h.absent()
}

func (h *hosted) unchallenged() bool {
	term := h.confirmed.Load()
	return !h.ref.Recorded() || term != 0 && term == h.ss.tenure.Term()
}

// guard stops each session that would recover elsewhere, before its lease ends.
// The others go on without NATS, since they can have no second copy.
func (ss *sessions) guard() {
	for queue.Sleep(ss.w.life, queue.Heartbeat/4) {
		for _, h := range ss.list() {
			if h.live.Load() && !h.unchallenged() && h.recovers() && !h.still.Load() {
				go h.standStill()
			}
		}
	}
}

// standStill stops the session's programs until it proves to be this worker's.
func (h *hosted) standStill() {
	if h.still.Swap(true) {
		return
	}
	h.stops.Add(1)
	thaw, err := h.box.Load().Hold(h.life)
	if err == nil {
		h.ss.w.log.Warn("stopped a session until NATS says whose it is", "session", h.ref.ID)
	} else if h.life.Err() == nil {
		h.ss.w.log.Warn("could not stop a session that may have moved on", "session", h.ref.ID, "error", err)
	}
	go func() {
		if h.confirm(h.life) == nil {
			thaw()
			h.still.Store(false)
		}
	}()
}

// abandon ends a stay with no snapshot. The session is lost, unless it has one to recover from.
func (h *hosted) abandon(why string, change transition) {
	if h.live.Load() && !h.ref.Recorded() {
		h.ss.mu.Lock()
		h.ss.lost[h.ref.ID] = time.Now()
		h.ss.mu.Unlock()
	}
	if h.write(func(r queue.SessionRecord) queue.SessionRecord { return change(r.Orphan(why)) }) == nil {
		act := telemetry.ActLose
		if h.recovers() {
			act = telemetry.ActRecover
		}
		h.act(act, "reason", why)
	}
	h.close()
}

// disown mends a record that names this worker for a session that it does not
// have, as is left when the write that ends a stay fails.
func (ss *sessions) disown(ctx context.Context, ref queue.SessionRef) error {
	record, err := ss.w.queue.Sessions.Record(ctx, ref)
	if err != nil || record.Owner != ss.w.instance || ss.get(ref.ID) != nil {
		return err
	}
	now, won, err := ss.w.queue.Sessions.Write(ctx, record.Orphan("its sandbox ended while its worker could not reach the queue"))
	if won && now.Saved.ID == "" {
		ss.w.discard(ref, record.Saved.ID)
	}
	return err
}

func isAbsent(err error) bool {
	_, absent := errors.AsType[*relay.Absent](err)
	return absent
}
