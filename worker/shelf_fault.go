//go:build linux

package worker

import (
	"maps"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// blamedFor is how long an image's failures stop no pulls, once they have proved to be its own.
const blamedFor = 10 * time.Second

var checking = "a sandbox has failed, and the worker is finding out why"

func (w *Worker) hasPools(tier schema.Tier) bool {
	return slices.ContainsFunc(w.pools, func(p *pool) bool { return p.Tier == tier })
}

// suspect stops pulls until it is known whether an image's failure is the host's.
func (s *shelf) suspect(pin queue.Pin) {
	if s.isBlamed(pin) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.suspects = append(s.suspects, pin); s.problem() == "" {
		s.lastProblem.Store(&checking)
	}
	signal(s.faulted)
}

func (s *shelf) isBlamed(pin queue.Pin) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.blamed[pin]) < blamedFor
}

// monitor checks the host after each fault, and at start unless a pool of the tier does.
func (s *shelf) monitor() {
	w := s.w
	if !w.hasPools(s.Tier) && s.check() {
		w.announce(s.Tier, "taking jobs on the catalogue's images", "isolation", s.Isolation())
	}
	if !w.o.Throwaway {
		s.memory.Store(new(s.Memory()))
		w.report(s.Tier)
	}
	for {
		select {
		case <-s.faulted:
			s.check()
		case <-w.life.Done():
			return
		}
	}
}

// check returns true once a sandbox can be made, or false when the worker's life ends.
func (s *shelf) check() bool {
	w, atOnce := s.w, true
	for pause := time.Second; ; pause, atOnce = min(2*pause, 15*time.Second), false {
		err := s.Check(w.life)
		if w.life.Err() != nil {
			return false
		}
		if err == nil {
			break
		}
		s.lastProblem.Store(new(err.Error()))
		w.log.Error("cannot make a sandbox, so taking no jobs on the catalogue's images for now", "tier", s.Tier, "error", err)
		w.report(s.Tier)
		queue.Sleep(w.life, pause)
	}
	s.mu.Lock()
	maps.DeleteFunc(s.blamed, func(_ queue.Pin, at time.Time) bool { return time.Since(at) > blamedFor })
	for i := 0; i < len(s.suspects) && atOnce; i++ {
		s.blamed[s.suspects[i]] = time.Now()
	}
	s.suspects = nil
	s.lastProblem.Store(new(""))
	s.mu.Unlock()
	w.scheduler.poolReady()
	w.report(s.Tier)
	return true
}
