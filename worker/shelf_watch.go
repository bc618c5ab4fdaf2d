//go:build linux

package worker

import (
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// maxMarks bounds the images that a report lists.
const maxMarks = 512

func (w *Worker) shelf(tier schema.Tier) *shelf {
	if i := slices.IndexFunc(w.shelves, func(s *shelf) bool { return s.Tier == tier }); i >= 0 {
		return w.shelves[i]
	}
	return nil
}

// open starts all that a shelf does unasked.
func (s *shelf) open(w *Worker) error {
	s.w, s.maxIdle = w, int(min(max(w.scheduler.memoryMB>>10, 4), 32))
	if w.hasPools(s.Tier) { // Those say whether the tier works.
		s.lastProblem.Store(new(""))
	}
	if err := w.queue.Workers.OnHandOver(s.Tier, w.instance, s); err != nil {
		return err
	}
	return w.queue.Workers.OnKeepWarm(s.Tier, s.keepWarm)
}

// keepWarm has sandboxes of a tier's default image wait, as for an image that the worker was started with.
func (s *shelf) keepWarm(pin queue.Pin) {
	if s.w.draining.Err() != nil || s.w.startedWith(s.Tier, pin) != nil {
		return
	}
	l, _ := s.hold(pin)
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
			s.w.log.Warn("cannot keep the default image warm", "tier", s.Tier, "image_digest", pin.Digest, "error", err)
		}
	})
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
	if !s.w.takesWork() || s.problem() != "" || s.isBlamed(pin) || !s.has(pin) && s.w.startedWith(s.Tier, pin) == nil {
		return false, false
	}
	return true, s.w.scheduler.hasRoomForHanded()
}

// Take implements queue.Taker.
func (s *shelf) Take(d *queue.Delivery) bool {
	_, room := s.Offer(d.Pin)
	return room && s.w.scheduler.takeHanded(d)
}
