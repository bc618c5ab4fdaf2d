//go:build linux

package worker

import (
	"context"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// maxMarks bounds the images that a report lists.
	maxMarks = 512
	// faultTries is how often an image that has worked is tried again, before its failure is taken to be its own.
	faultTries = 5
)

func (w *Worker) shelf(tier schema.Tier) *shelf {
	if i := slices.IndexFunc(w.shelves, func(s *shelf) bool { return s.Tier == tier }); i >= 0 {
		return w.shelves[i]
	}
	return nil
}

// open starts all that a shelf does unasked.
func (s *shelf) open(w *Worker) error {
	s.w, s.maxIdle = w, int(min(max(w.scheduler.memoryMB>>10, 4), 32))
	if err := w.queue.Workers.OnHandOver(s.Tier, w.instance, s); err != nil {
		return err
	}
	return w.queue.Workers.OnKeepWarm(s.Tier, s.keepWarm)
}

// keepWarm has sandboxes of a tier's default image wait, as for an image that the worker was started with.
func (s *shelf) keepWarm(name string, pin queue.Pin) {
	if s.w.draining.Err() != nil || s.w.startedWith(s.Tier, pin) != nil {
		return
	}
	l, _ := s.hold(name, pin)
	s.mu.Lock()
	first := l.warm.IsZero()
	l.warm = time.Now()
	s.mu.Unlock()
	if !first {
		s.release(l)
		return
	}
	s.w.loading.Go(func() {
		defer s.release(l)
		p, err := l.await(s.w.life)
		if err == nil {
			err = p.Ready(s.w.life)
		}
		if err != nil && s.w.life.Err() == nil {
			s.w.log.Warn("cannot keep the default image warm", "tier", s.Tier, "image", name, "error", err)
		}
	})
}

// fault stops pulls for all of the catalogue if an image that has worked here fails, since the
// cause is then most likely the host's. One that never has costs only its own jobs.
func (s *shelf) fault(pin queue.Pin, err error) {
	l := s.holdIfLoaded(pin)
	if l == nil {
		return
	}
	if l.pool.worked.Swap(false) {
		select {
		case s.suspects <- l:
			s.lastProblem.Store(new(err.Error()))
			signal(s.faulted)
			return
		default:
		}
	}
	s.release(l)
}

// monitor tries a sandbox of each image that has faulted, until one can be made.
func (s *shelf) monitor() {
	w := s.w
	if !slices.ContainsFunc(w.pools, func(p *pool) bool { return p.Tier == s.Tier }) {
		w.log.Info("taking jobs on the catalogue's images", "tier", s.Tier, "isolation", s.Isolation())
	}
	if !w.o.Throwaway {
		s.memory.Store(new(s.Memory()))
		w.report(s.Tier)
	}
	for {
		select {
		case <-s.faulted:
		case <-w.life.Done():
			return
		}
		select {
		case l := <-s.suspects:
			s.retry(w.life, l.pool)
			s.release(l)
		default:
		}
		s.lastProblem.Store(new(""))
		w.scheduler.poolReady()
		w.report(s.Tier)
	}
}

func (s *shelf) retry(ctx context.Context, p *pool) {
	for tries, pause := 0, time.Second; tries < faultTries; tries, pause = tries+1, 2*pause {
		err := p.Ready(ctx)
		if p.worked.Store(err == nil); err == nil || ctx.Err() != nil {
			return
		}
		s.w.log.Error("cannot make a sandbox, so taking no jobs on the catalogue's images for now", "tier", s.Tier, "image", p.Image, "error", err)
		queue.Sleep(ctx, pause)
	}
}

// describe adds the shelf to its tier's report.
func (s *shelf) describe(r *queue.Report) {
	pools, pins := s.pools()
	status := schema.CataloguePool{Tier: s.Tier, Isolation: s.Isolation(), Loaded: len(pins), Problem: s.problem()}
	status.CacheBytes, _ = s.Usage()
	for _, p := range pools {
		status.Warm += p.Warm()
	}
	r.Status.Catalogue = []schema.CataloguePool{status}
	if offer := s.memory.Load(); offer != nil {
		r.Memory[queue.AnyImage] = *offer
	}
	pins = append(pins, s.Cached()...)
	for _, pin := range pins[:min(len(pins), maxMarks)] {
		r.Marks = append(r.Marks, pin.Mark())
	}
}

// Offer implements queue.Taker. It has room for as many jobs as will soon have slots.
func (s *shelf) Offer(pin queue.Pin) (has, room bool) {
	if s.w.draining.Err() != nil || s.problem() != "" || !s.has(pin) && s.w.startedWith(s.Tier, pin) == nil {
		return false, false
	}
	return true, s.w.scheduler.hasRoomForHanded()
}

// Take implements queue.Taker.
func (s *shelf) Take(d *queue.Delivery) bool {
	_, room := s.Offer(d.Pin)
	return room && s.w.scheduler.takeHanded(d)
}
