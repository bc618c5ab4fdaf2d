//go:build linux

package worker

import (
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	reasonShutdown = "its worker shut down and could not save it"
	// saveGrace is how long sessions may take to be saved after the time to drain has run out.
	saveGrace = 2 * time.Minute
)

// moveAll returns once each session that has a record is in the store, or is given up.
func (ss *sessions) moveAll(drain context.Context) {
	// Commands leave a quarter of the time for saving, since a server never finishes.
	commands := drain
	if deadline, ok := drain.Deadline(); ok {
		var cancel context.CancelFunc
		commands, cancel = context.WithTimeout(drain, time.Until(deadline)/4*3)
		defer cancel()
	}
	if grace := ss.w.o.CommandGrace; grace > 0 {
		var cancel context.CancelFunc
		commands, cancel = context.WithTimeout(commands, grace)
		defer cancel()
	}
	// Cells are interrupted when the drain ends, and then have a moment to go.
	calls, cancelCalls := outlast(drain, queue.Lease)
	defer cancelCalls()
	saving, cancelSaving := outlast(drain, saveGrace)
	defer cancelSaving()

	var moving sync.WaitGroup
	for _, h := range ss.list() {
		if h.ref.Recorded() {
			moving.Go(func() {
				if h.quiesce(commands, calls, saving) {
					defer h.gate.open()
					h.move(drain, saving)
				}
				if h.life.Err() == nil {
					h.abandon(reasonShutdown, func(r queue.SessionRecord) queue.SessionRecord { return r })
				}
			})
		}
	}
	moving.Wait()
}

// explainWait logs what keeps a draining worker, for as long as it lives.
func (w *Worker) explainWait() {
	for pause := queue.Heartbeat; queue.Sleep(w.life, pause); pause = min(2*pause, time.Minute) {
		var jobs, cells, commands int
		for _, held := range w.executions.all() {
			if held.task != nil {
				jobs++
			} else {
				cells++
			}
		}
		sessions := w.sessions.list()
		for _, h := range sessions {
			h.mu.Lock()
			if h.commanding {
				commands++
			}
			h.mu.Unlock()
		}
		w.log.Info("waiting for work to end and sessions to be saved", "jobs", jobs, "cells", cells, "sessions", len(sessions), "sessions_with_commands", commands)
	}
}

// outlast returns a context that ends some time after another.
func outlast(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		queue.Sleep(longer, by)
		cancel()
	})
	return longer, func() { stop(); cancel() }
}

// awaitCommands also waits for a session that is arriving. It reports whether the session is still here.
func (h *hosted) awaitCommands(ctx context.Context) bool {
	for !h.live.Load() || h.commandsRun(ctx) {
		if !queue.Sleep(h.life, 100*time.Millisecond) {
			return false
		}
	}
	return true
}

// quiesce reports whether it has shut the gate, which it does once commands and
// calls have ended or their time is up.
func (h *hosted) quiesce(commands, calls, saving context.Context) bool {
	for h.awaitCommands(commands) {
		if h.gate.shut(calls) != nil {
			return h.gate.force(saving) == nil
		}
		if !h.commandsRun(commands) {
			return true
		}
		h.gate.open() // One has started meanwhile.
	}
	return false
}

// commandsRun also counts a command that has ended while its caller still reads its output.
func (h *hosted) commandsRun(ctx context.Context) bool {
	h.mu.Lock()
	followed := len(h.attached) > 0
	h.mu.Unlock()
	return ctx.Err() == nil && (followed || h.box.Load().Busy(ctx))
}

// move keeps trying until the drain ends. A full store gets longer, since collection makes room.
func (h *hosted) move(drain, saving context.Context) {
	h.detach(h.absent())
	for h.life.Err() == nil {
		err, limit := h.tryMove(saving), drain
		if wire.HasCode(err, schema.CodeStoreFull) {
			limit = saving
		}
		if err == nil || !queue.Sleep(limit, queue.Heartbeat) {
			return
		}
	}
}

// tryMove falls back on the files alone, which may fit where the memory does not.
func (h *hosted) tryMove(ctx context.Context) error {
	if !h.ss.w.queue.Connected() {
		return errCutOff
	}
	if err := h.ss.saving.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.ss.saving.Release(1)
	how := h.unasked()
	how.Quota = 0 // The move is not the tenant's wish, and must not cost it the session.
	var err error
	if offer, _ := h.image.Memory(); offer != "" {
		how.urgency = snapshot.Urgent
		if err = h.moveWithSeat(ctx, how); err == nil || isAbsent(err) {
			return err
		}
		how.Memory, how.whyNoMemory = new(false), "it could not be saved when its worker shut down: "+err.Error()
	}
	how.urgency = snapshot.Vital
	if err = h.moveWithSeat(ctx, how); err != nil {
		h.failed("could not move a session", err)
	}
	return err
}

// moveWithSeat passes the seat on, or a queued job would take it.
func (h *hosted) moveWithSeat(ctx context.Context, how saving) error {
	keep := func() {}
	err := h.setAside(ctx, how, func(r queue.SessionRecord, s queue.Saved) queue.SessionRecord {
		r.Seat, keep = h.seat.Load().Pass()
		return r.Move(s)
	}, telemetry.ActMove)
	if err != nil {
		keep()
	}
	return err
}
