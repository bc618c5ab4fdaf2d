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
	if s.awake == s.slots || s.stopped {
		return false
	}
	cpus, _ := s.load()
	return len(s.running) < s.slots && (cpus+1 > float64(s.awake) || len(s.waiting) > 0) ||
		slices.ContainsFunc(s.running, func(t *task) bool { return t.asleep })
}

// sample marks the jobs that used next to no processor time since it last looked.
func (s *scheduler) sample() {
	last := map[*task]time.Duration{}
	for wanted := true; wanted; {
		time.Sleep(sampleEvery)
		var running []*task
		s.read(func() { running = slices.Clone(s.running) })
		now := readClocks(running)
		s.change(func() {
			for _, t := range running {
				before, known := last[t]
				used, read := now[t]
				t.asleep = known && read && used-before < sampleEvery/50
			}
			wanted = s.wantsSamples()
			s.sampling = wanted
		})
		last = now
	}
}

func readClocks(tasks []*task) map[*task]time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), queue.Pulse)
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
