//go:build linux

package worker

import (
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// snapshotPatience is how long a snapshot that nobody asked for holds back
	// new calls, while it waits for those in progress.
	snapshotPatience = 250 * time.Millisecond
	// maxPatience is that time for one that overlapping cells have kept waiting.
	maxPatience = 30 * time.Second
	// retryPause follows a snapshot that nobody asked for and that failed.
	retryPause = 5 * time.Second
	// retryOverdue is longer, since each try ends the session's connections.
	retryOverdue = time.Minute
	// leastStay gives the call that resumed a session the time to reach it.
	leastStay = 3 * time.Second
)

var errOverlapping = errors.New("long cells keep overlapping")

// remaining is how long it is until the session's timeouts need a look.
func (h *hosted) remaining() time.Duration {
	idle := time.Duration(h.info.IdleTimeoutMS) * time.Millisecond
	switch {
	case h.commanding:
		idle = min(max(idle, 100*time.Millisecond), queue.Heartbeat)
	case h.calls > 0:
		idle = max(idle, 100*time.Millisecond)
	default:
		idle -= time.Since(h.used)
	}
	if !h.info.PausesAt.IsZero() {
		idle = min(idle, time.Until(h.info.PausesAt))
	}
	return min(idle, time.Until(h.info.ExpiresAt))
}

// watch acts when the session's time is up, its sandbox dies or the worker's life ends.
func (h *hosted) watch() {
	defer h.close()
	if h.Info().Network != "" {
		go h.keepAuditing()
	}
	for {
		inside := h.box.Load()
		select {
		case <-h.alarm.C:
			h.checkTimeouts()
		case <-inside.Done():
			if h.box.Load() == inside && h.life.Err() == nil { // Else it was rolled back, or closed.
				h.abandon("its sandbox has died", parked)
			}
		case <-h.life.Done():
			if h.ss.w.life.Err() != nil && !h.ref.Recorded() {
				h.abandon(reasonShutdown, parked)
			}
			return
		}
	}
}

// parked leaves a session that would recover to wait for a call, since whatever
// killed its sandbox may do so again.
func parked(r queue.SessionRecord) queue.SessionRecord {
	if r.State == queue.SessionMoving {
		return r.Park()
	}
	return r
}

func (h *hosted) checkTimeouts() {
	info := h.Info()
	switch {
	case time.Now().After(info.ExpiresAt):
	case h.overdue():
		h.pauseOverdue()
		return
	case !h.idle():
		return
	case info.OnIdle == schema.IdlePause:
		h.pauseIf(h.idle, retryPause)
		return
	}
	h.billIfOpen(h.life)
	_ = h.write(queue.SessionRecord.End) // Should that fail, the next call or the janitor mends the record.
	h.close()
}

// overdue reports whether the time has come for the session to pause, busy or not.
func (h *hosted) overdue() bool {
	at := h.Info().PausesAt
	return !at.IsZero() && !time.Now().Before(at)
}

// idle reports whether the idle timeout has passed, and otherwise sets the alarm.
func (h *hosted) idle() bool {
	h.mu.Lock()
	commanded := h.commanding
	h.commanding = false
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(h.life, entryWait)
	defer cancel()
	busy := h.box.Load().Busy(ctx)

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.commanding = h.commanding || busy; commanded || busy {
		h.used = time.Now()
	}
	idle := !h.commanding && h.calls == 0 && time.Since(h.used) >= time.Duration(h.info.IdleTimeoutMS)*time.Millisecond
	if !idle {
		h.alarm.Reset(h.remaining())
	}
	return idle
}

// pauseOverdue holds back new cells for as long as those in hand take.
func (h *hosted) pauseOverdue() {
	defer h.gate.holdBack()()
	for h.life.Err() == nil && h.overdue() && time.Now().Before(h.Info().ExpiresAt) {
		if h.shutWithin(queue.Heartbeat) {
			h.gate.open()
			h.pauseIf(h.overdue, retryOverdue)
			return
		}
	}
	h.alarm.Reset(0)
}

// pauseIf asks due again once no call can come between.
func (h *hosted) pauseIf(due func() bool, retry time.Duration) {
	ctx, cancel := context.WithDeadline(h.life, h.Info().ExpiresAt)
	defer cancel()
	h.alarm.Reset(queue.Heartbeat)
	if h.ss.saving.Acquire(ctx, 1) != nil {
		return
	}
	defer h.ss.saving.Release(1)
	if !h.shutWithin(snapshotPatience) {
		return
	}
	defer h.gate.open()
	if !due() {
		return
	}
	h.detach(h.pausing())
	how := h.unasked()
	if h.Info().PauseFilesOnly {
		how.Memory = new(false)
	}
	if err := h.setAside(ctx, how, queue.SessionRecord.Pause, telemetry.ActPause); err != nil {
		h.failed("could not pause a session, which runs on", err)
		h.alarm.Reset(min(retry, time.Until(h.Info().ExpiresAt)))
	}
}

func (h *hosted) shutWithin(patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(h.life, patience)
	defer cancel()
	return h.gate.shut(ctx) == nil
}

// keepSaving snapshots the session at each interval in which it has changed.
func (h *hosted) keepSaving(every time.Duration) {
	for pause := every; queue.Sleep(h.life, pause); {
		began := time.Now()
		err := h.saveIfChanged()
		// Programs get at least half of each interval, however long saving takes.
		if pause = max(every-time.Since(began), every/2); err != nil {
			h.failed("could not snapshot a session, which keeps its last snapshot", err)
			pause = max(every, retryPause)
		}
	}
}

func (h *hosted) saveIfChanged() error {
	if !h.unsaved.Load() && !h.box.Load().Changed(h.life) {
		return nil
	}
	h.unsaved.Store(true)
	// A worker that falls behind makes cells wait, since a death would undo more than the interval.
	release := h.gate.holdBack()
	if h.ss.saving.Acquire(h.life, 1) != nil {
		release()
		return nil
	}
	shut := h.shutWithin(snapshotPatience)
	if release(); shut {
		defer h.ss.saving.Release(1)
	} else if h.ss.saving.Release(1); !h.shutAfterCalls() {
		return nil
	}
	defer h.gate.open()
	return h.checkpoint(h.life)
}

// shutAfterCalls lets one long cell hold nobody back. Cells that keep overlapping
// would never leave a moment, so new ones then wait for about as long as one takes.
func (h *hosted) shutAfterCalls() bool {
	for patience := snapshotPatience; ; {
		began := time.Now()
		if h.gate.outwait(h.life) != nil {
			return false
		}
		if patience = min(2*max(patience, time.Since(began)), maxPatience); h.shutWithin(patience) {
			return true
		}
		if patience == maxPatience {
			h.failed("could not snapshot a session, which keeps its last snapshot", errOverlapping)
		}
	}
}

func (h *hosted) failed(message string, err error) {
	if !isAbsent(err) && h.life.Err() == nil {
		h.ss.w.log.Warn(message, "session", h.ref.ID, "error", err)
		h.act(telemetry.ActFailed, "reason", err.Error())
	}
}
