//go:build linux

package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// image is a job's or a session's hold on the pool that runs it. The zero value holds nothing.
type image struct {
	*pool
	// pin is set for an image of the catalogue, and shelf and held unless the worker was started with it too.
	pin   queue.Pin
	shelf *shelf
	held  *loaded
}

// startedWith returns the pool of an image that is the very one of a pin.
func (w *Worker) startedWith(tier schema.Tier, pin queue.Pin) *pool {
	if i := slices.IndexFunc(w.pools, func(p *pool) bool { return p.Tier == tier && p.digest == pin.Digest }); i >= 0 && pin.Trusted && w.pools[i].problem() == "" {
		return w.pools[i]
	}
	return nil
}

// readyImage returns one with no pool if that would take waiting.
func (s *shelf) readyImage(pin queue.Pin) image {
	if p := s.w.startedWith(s.Tier, pin); p != nil {
		return image{pool: p, pin: pin}
	}
	if l := s.holdIfLoaded(pin); l != nil {
		return image{l.pool, pin, s, l}
	}
	return image{}
}

// awaitImage also reports whether it was this call that had the image loaded.
func (s *shelf) awaitImage(ctx context.Context, pin queue.Pin) (_ image, first bool, _ error) {
	if ready := s.readyImage(pin); ready.pool != nil {
		return ready, false, nil
	}
	l, first := s.hold(pin)
	_, span := telemetry.Span(ctx, "fetch")
	p, err := l.await(ctx)
	if telemetry.End(span, err); err != nil {
		s.release(l)
		return image{}, first, err
	}
	return image{p, pin, s, l}, first, nil
}

// sessionImage waits for the image of a session. A tenant's sessions fetch as many at once as its jobs.
func (w *Worker) sessionImage(ctx context.Context, ref queue.SessionRef, name string, pin queue.Pin) (image, error) {
	tier := ref.Tier
	if s := w.shelf(tier); s != nil && pin.Set() {
		if !s.isHere(pin) && w.startedWith(tier, pin) == nil {
			known, _ := s.fetchers.LoadOrStore(ref.Tenant, semaphore.NewWeighted(maxFetchingImages))
			turns := known.(*semaphore.Weighted)
			if err := turns.Acquire(ctx, 1); err != nil {
				return image{}, err
			}
			defer turns.Release(1)
		}
		held, _, err := s.awaitImage(ctx, pin)
		return held, err
	}
	if p := w.pool(queue.Pool{Tier: tier, Image: name}); p != nil && !pin.Set() {
		return image{pool: p}, nil
	}
	return image{}, w.lacks(name)
}

func (i image) release() {
	if i.shelf != nil {
		i.shelf.release(i.held)
	}
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*schema.Error](err)
	return refused
}

// failed takes note of a sandbox that could not be made. It ignores nil and refusals.
func (i image) failed(err error) {
	switch {
	case err == nil || isRefusal(err):
	case i.shelf != nil:
		i.shelf.suspect(i.pin)
	default:
		i.fault(err)
	}
}

// The most that a worker waits to hear whether another has a job's image: if the
// dispatcher knew of one, and if not.
const (
	knownHolderWait = 250 * time.Millisecond
	anyHolderWait   = queue.NoAnswerWithin
)

// freshFor is how long it holds that a dispatcher knew of no worker with a job's image. Workers report each fetch at once.
const freshFor = 100 * time.Millisecond

// handOver reports whether a job has gone to a worker that need not fetch its image.
func (w *Worker) handOver(t *task) bool {
	if !t.First || t.Handed || t.lane.shelf.has(t.Pin) {
		return false
	}
	wait := anyHolderWait
	if t.Cached {
		wait = knownHolderWait
	} else if time.Since(t.Accepted) < freshFor {
		return false
	}
	return w.queue.Workers.HandOver(t.ctx, t.Delivery, w.instance, wait)
}

// fetch waits for a job's image, until the job expires or the worker stops.
func (w *Worker) fetch(t *task) (_ image, first bool, _ error) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(w.draining, cancel)()
	if t.record.Attempts == 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadlineCause(ctx, t.Deadline, errFetchExpired)
		defer stop()
	}
	return t.lane.shelf.awaitImage(ctx, t.Pin)
}

var errFetchExpired = errors.New("its image was still being fetched when queue_timeout_ms had passed")
