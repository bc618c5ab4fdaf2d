//go:build linux

package worker

import (
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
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

func (h *hosted) move(drain, saving context.Context) {
	h.detach(h.absent())
	for h.life.Err() == nil && !h.tryMove(saving) && queue.Sleep(drain, queue.Heartbeat) {
	}
}

// tryMove falls back on the files alone, which may fit where the memory does not.
func (h *hosted) tryMove(ctx context.Context) bool {
	if !h.ss.w.queue.Connected() || h.ss.saving.Acquire(ctx, 1) != nil {
		return false
	}
	defer h.ss.saving.Release(1)
	how := h.unasked()
	how.Quota = 0 // The move is not the tenant's wish, and must not cost it the session.
	err := h.setAside(ctx, how, queue.SessionRecord.Move, telemetry.ActMove)
	if offer, _ := h.pool.Memory(); err != nil && offer != "" && !isAbsent(err) {
		how.Memory, how.whyNoMemory = new(false), "it could not be saved when its worker shut down: "+err.Error()
		err = h.setAside(ctx, how, queue.SessionRecord.Move, telemetry.ActMove)
	}
	if err != nil {
		h.failed("could not move a session", err)
	}
	return err == nil
}
