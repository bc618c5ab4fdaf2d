//go:build linux

package worker

import (
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// joining is how far a worker has come in joining its fleet. Nothing that happens later undoes it.
type joining struct {
	// answered is closed once NATS has admitted the worker, or err says why it has not.
	answered chan struct{}
	err      error
	// taking has a latch for each tier, which opens when that first takes jobs.
	taking map[schema.Tier]*latch
}

type latch struct {
	once sync.Once
	open chan struct{}
}

// join asks NATS in the background.
func (w *Worker) join() {
	j := &w.joining
	j.answered, j.taking = make(chan struct{}), map[schema.Tier]*latch{}
	for _, tier := range w.o.Tiers {
		j.taking[tier] = &latch{open: make(chan struct{})}
	}
	if w.queue.InProcess() {
		close(j.answered)
		return
	}
	go func() { // Stop does not wait for a server that is silent.
		defer close(j.answered)
		j.err = w.o.NATS.AdmitWorker(w.life, w.o.Tiers, w.log)
		for j.err == nil && !w.queue.Connected() && queue.Sleep(w.life, 20*time.Millisecond) {
		}
	}()
}

// announce logs that a tier takes jobs, as soon as NATS has admitted the worker.
func (w *Worker) announce(tier schema.Tier, message string, fields ...any) {
	w.background.Go(func() {
		select {
		case <-w.joining.answered:
		case <-w.life.Done():
		}
		if w.life.Err() == nil && w.joining.err == nil {
			w.log.Info(message, append([]any{"tier", tier}, fields...)...)
			taking := w.joining.taking[tier]
			taking.once.Do(func() { close(taking.open) })
		}
	})
}

// AwaitJoined returns nil once NATS has admitted the worker and each of its tiers has made a
// sandbox, which takes no dispatcher. If NATS refuses it, the error says why, and the caller should Stop it.
func (w *Worker) AwaitJoined(ctx context.Context) error {
	select {
	case <-w.joining.answered:
	case <-ctx.Done():
		return ctx.Err()
	}
	if w.joining.err != nil {
		return w.joining.err
	}
	for _, taking := range w.joining.taking {
		select {
		case <-taking.open:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
