//go:build linux

package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// idleFor is how long an image stays loaded that nothing uses.
const idleFor = 10 * time.Minute

// loader makes pools of the catalogue's images on one tier. Tests put something lighter behind it.
type loader interface {
	// Load fetches what the cache lacks. Closing the pool gives the image back to the cache.
	// Its errors are for all who wait, so they have no tenant's name for the image.
	Load(ctx context.Context, pin queue.Pin) (*pool, error)
	// Check makes a sandbox of an image that has no files.
	Check(ctx context.Context) error
	// Cached returns images that would load with nothing fetched, the latest first.
	Cached() []queue.Pin
	// Usage returns the bytes in the cache, and whether those are too many.
	Usage() (bytes int64, over bool)
	Isolation() string
	Memory() (offer string)
	Close() error
}

// unfetched is the error of a Load that could not get the image's files, and may later.
type unfetched struct{ error }

// shelf holds the pools of the catalogue's images that are in demand on one tier.
// Each image is loaded once, however many wait for it.
type shelf struct {
	health
	loader
	w *Worker
	// maxIdle bounds the images that stay loaded with no job or session.
	maxIdle int
	// released wakes the goroutine that unloads.
	released chan struct{}
	// fetchers holds a semaphore for each tenant's sessions.
	fetchers sync.Map

	mu    sync.Mutex
	byPin map[queue.Pin]*loaded
	// suspects are the images that have failed since the host was checked, and blamed when each
	// was found to fail on a host that works.
	suspects []queue.Pin
	blamed   map[queue.Pin]time.Time
}

// loaded is an image on a shelf, or on its way there.
type loaded struct {
	pin queue.Pin
	// done is closed once there is a pool or an error.
	done   chan struct{}
	pool   *pool
	err    error
	cancel context.CancelFunc

	// The rest is under the shelf's lock. warm is when a dispatcher last asked to keep it so.
	users      int
	used, warm time.Time
}

func newShelf(name queue.Pool, l loader) *shelf {
	s := &shelf{loader: l, released: make(chan struct{}, 1), byPin: map[queue.Pin]*loaded{}, blamed: map[queue.Pin]time.Time{}}
	s.init(name)
	return s
}

// hold keeps an image loaded until release, and begins to load it if need be. It does not wait.
func (s *shelf) hold(pin queue.Pin) (l *loaded, begun bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l, known := s.byPin[pin]
	if !known {
		ctx, cancel := context.WithCancel(s.w.life)
		l = &loaded{pin: pin, done: make(chan struct{}), cancel: cancel}
		s.byPin[pin] = l
		s.w.loading.Go(func() { s.load(ctx, l) })
	}
	l.users++
	return l, !known
}

// holdIfLoaded returns nil unless the image has a pool now.
func (s *shelf) holdIfLoaded(pin queue.Pin) *loaded {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.byPin[pin]
	if l == nil || l.pool == nil {
		return nil
	}
	l.users++
	return l
}

func (s *shelf) load(ctx context.Context, l *loaded) {
	defer l.cancel()
	go s.w.report(s.Tier)
	p, err := s.Load(ctx, l.pin)
	if _, passing := errors.AsType[unfetched](err); err != nil && !passing && !isRefusal(err) && ctx.Err() == nil {
		s.suspect(l.pin)
	}
	s.mu.Lock()
	wanted := s.byPin[l.pin] == l
	if err != nil && wanted {
		delete(s.byPin, l.pin)
	}
	l.pool, l.err = p, err
	s.mu.Unlock()
	close(l.done)
	if err == nil && !wanted {
		s.unload(l)
	}
	signal(s.released)
}

// await returns the image's pool.
func (l *loaded) await(ctx context.Context) (*pool, error) {
	select {
	case <-l.done:
		return l.pool, l.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// release stops a fetch that nobody waits for any more. The layers that have arrived stay in the cache.
func (s *shelf) release(l *loaded) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.users, l.used = l.users-1, time.Now(); l.users > 0 {
		return
	}
	if l.pool == nil && s.byPin[l.pin] == l {
		l.cancel()
		delete(s.byPin, l.pin)
	}
	signal(s.released)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// tidy unloads idle images, until the worker's life ends.
func (s *shelf) tidy() {
	for {
		select {
		case <-s.released:
		case <-time.After(queue.Lease):
		case <-s.w.life.Done():
			return
		}
		for l := s.takeSurplus(); l != nil; l = s.takeSurplus() {
			s.unload(l)
		}
	}
}

// takeSurplus returns the image that has been idle the longest, if one must go. A
// full cache does not cost the last, whose layers the next image most likely shares.
func (s *shelf) takeSurplus() (oldest *loaded) {
	_, over := s.Usage()
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := 0
	for _, l := range s.byPin {
		if l.users == 0 && time.Since(l.warm) > queue.Lease {
			if idle++; oldest == nil || l.used.Before(oldest.used) {
				oldest = l
			}
		}
	}
	if idle == 0 || idle <= s.maxIdle && (!over || idle == 1) && time.Since(oldest.used) < idleFor {
		return nil
	}
	delete(s.byPin, oldest.pin)
	return oldest
}

func (s *shelf) unload(l *loaded) {
	if err := l.pool.Close(); err != nil {
		s.w.log.Error("cannot unload an image", "tier", s.Tier, "image_digest", l.pin.Digest, "error", err)
	}
}

// pools returns those that are loaded, and the pins of all that are here or on their way.
func (s *shelf) pools() (pools []*pool, pins []queue.Pin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.byPin {
		if l.pool != nil {
			pools = append(pools, l.pool)
		}
	}
	return pools, slices.Collect(maps.Keys(s.byPin))
}

func (s *shelf) isHere(pin queue.Pin) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byPin[pin] != nil
}

// has reports whether a job on an image would cause no fetch.
func (s *shelf) has(pin queue.Pin) bool {
	return s.isHere(pin) || slices.ContainsFunc(s.Cached(), func(other queue.Pin) bool { return other.Owner == pin.Owner && other.Digest == pin.Digest })
}

// close is for when nothing holds an image, and none is being loaded.
func (s *shelf) close() error {
	for _, l := range s.byPin {
		s.unload(l)
	}
	return s.Close()
}
