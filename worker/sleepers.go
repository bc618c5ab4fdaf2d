//go:build linux

package worker

import (
	"context"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// sampleEvery is how soon a busy worker notices that a job sleeps.
const sampleEvery = 25 * time.Millisecond

// cpuClock reads the processor time that a job's sandbox has used.
type cpuClock func(context.Context) (time.Duration, error)

// wantsSamples reports whether it matters now which jobs sleep: because jobs
// that count as awake keep others out, or one that slept may have woken.
func (s *scheduler) wantsSamples() bool {
	return s.awake < s.slots && !s.stopped && (s.crowded() || slices.ContainsFunc(s.running, func(t *task) bool { return t.asleep }))
}

func (s *scheduler) crowded() bool {
	cpus, _ := s.load()
	return len(s.running) < s.slots && (cpus+1 > float64(s.awake) || len(s.waiting) > 0)
}

// sample marks the jobs that used next to no processor time since it last looked.
func (s *scheduler) sample() {
	last := map[*task]time.Duration{}
	for wanted, pause := true, sampleEvery; wanted; {
		time.Sleep(pause)
		var running []*task
		s.read(func() { running = slices.Clone(s.running) })
		began := time.Now()
		now := readClocks(running)
		// Reading takes a call into each microVM, which must stay a small part of its work.
		next := min(max(sampleEvery, 10*time.Since(began)), queue.Heartbeat/2)
		s.change(func() {
			for _, t := range running {
				before, known := last[t]
				used, read := now[t]
				t.asleep = known && read && used-before < pause/50
			}
			if !s.crowded() {
				next = max(next, 4*sampleEvery)
			}
			wanted = s.wantsSamples()
			s.sampling = wanted
		})
		last, pause = now, next
	}
}

func readClocks(tasks []*task) map[*task]time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), queue.Heartbeat)
	defer cancel()
	readings := map[*task]time.Duration{}
	for _, t := range tasks {
		if clock := t.clock.Load(); clock != nil {
			if used, err := (*clock)(ctx); err == nil {
				readings[t] = used
			}
		}
	}
	return readings
}
