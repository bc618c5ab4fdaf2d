//go:build linux

package worker

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/schema"
)

// drainCommandGrace is how long an operator's drain waits for a session's commands, if CommandGrace is not set.
const drainCommandGrace = 30 * time.Second

// orders is what an operator has told the worker. They last until it stops.
type orders struct {
	mu sync.Mutex
	// endDrain is set from a drain until an uncordon.
	endDrain context.CancelFunc
}

// takesWork reports whether a new job or session may start here.
func (w *Worker) takesWork() bool { return w.draining.Err() == nil && !w.scheduler.cordoned.Load() }

func (h host) Obey(order relay.Order) error {
	w := h.w
	defer w.reportAll()
	w.orders.mu.Lock()
	defer w.orders.mu.Unlock()
	switch order {
	case relay.Cordon:
		w.scheduler.cordon(true)
	case relay.Drain:
		if w.scheduler.cordon(true); w.orders.endDrain == nil {
			var drain context.Context
			drain, w.orders.endDrain = context.WithCancel(w.draining)
			for _, session := range w.sessions.list() {
				go session.evict(drain)
			}
		}
	case relay.Uncordon:
		if w.scheduler.cordon(false); w.orders.endDrain != nil {
			w.orders.endDrain()
			w.orders.endDrain = nil
		}
	default:
		return schema.Errorf(schema.CodeUnavailable, "worker %s does not know the order %q; upgrade it", w.o.Name, order)
	}
	w.log.Info("obeying an operator", "order", string(order))
	return nil
}

// emptying reports whether the worker was told to drain, and still has work.
func (w *Worker) emptying() bool {
	w.orders.mu.Lock()
	told := w.orders.endDrain != nil
	w.orders.mu.Unlock()
	return told && len(w.sessions.list())+len(w.executions.all()) > 0
}

// evict moves the session to another worker. Unlike a shutdown, it interrupts no cell,
// and leaves a session that cannot be saved running.
func (h *hosted) evict(drain context.Context) {
	commands, cancel := context.WithTimeout(drain, cmp.Or(h.ss.w.o.CommandGrace, drainCommandGrace))
	defer cancel()
	for h.ref.Recorded() && h.quiesce(commands, drain, drain) {
		if drain.Err() == nil && h.life.Err() == nil {
			h.detach(h.absent())
			_ = h.tryMove(h.life) // It logs a failure.
		}
		h.gate.open()
		select {
		case <-time.After(retryOverdue):
		case <-h.life.Done():
			return
		case <-drain.Done():
			return
		}
	}
}
