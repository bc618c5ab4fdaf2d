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
	return s.awake < s.slots && !s.stopped && (s.crowded() || slices.ContainsFunc(s.tasks[running], func(t *task) bool { return t.asleep }))
}

func (s *scheduler) crowded() bool {
	cpus, _ := s.load()
	return len(s.tasks[running]) < s.slots && (cpus+1 > float64(s.awake) || len(s.tasks[waiting]) > 0)
}

// sample runs for as long as it matters which jobs sleep.
func (s *scheduler) sample() {
	last := map[*task]time.Duration{}
	for wanted, pause := true, sampleEvery; wanted; {
		time.Sleep(pause)
		tasks, began := s.runningNow(), time.Now()
		now := readClocks(tasks)
		// Reading takes a call into each microVM, which must stay a small part of its work.
		next := min(max(sampleEvery, 10*time.Since(began)), queue.Heartbeat/2)
		var crowded bool
		if wanted, crowded = s.markSleepers(tasks, last, now, pause); !crowded {
			next = max(next, 4*sampleEvery)
		}
		last, pause = now, next
	}
}

func (s *scheduler) runningNow() []*task {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.tasks[running])
}

// markSleepers marks the jobs that used next to no processor time between two readings.
func (s *scheduler) markSleepers(tasks []*task, last, now map[*task]time.Duration, apart time.Duration) (sampling, crowded bool) {
	s.mu.Lock()
	defer s.reschedule()
	for _, t := range tasks {
		before, known := last[t]
		used, read := now[t]
		// A clock goes back when its job turns to another of its sandboxes.
		t.asleep = known && read && used >= before && used-before < apart/50
	}
	s.sampling = s.wantsSamples()
	return s.sampling, s.crowded()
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
