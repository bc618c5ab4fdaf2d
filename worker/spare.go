//go:build linux

package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// Tenants take turns as slots come free. While long jobs hold them all, a tenant
// with less than an equal part gets spare slots on top, as far as memory allows.
const (
	// stuckAfter is how long no slot must have changed hands.
	stuckAfter = 500 * time.Millisecond
	// A stuck worker looks into mostPolls lanes every pollEvery. It keeps no pull
	// waiting, which would take jobs from workers that have room.
	pollEvery, mostPolls = 100 * time.Millisecond, 4
	// leastSpares is how many spare slots there are on a worker that keeps fewer jobs awake.
	leastSpares = 4
)

// spares is the scheduler's state for them, under its lock.
type spares struct {
	after time.Duration
	// turnover is when a job last got an ordinary slot.
	turnover time.Time
	// watching is set while a poll is due.
	watching bool
}

// deservesSpare reports whether a tenant may have a spare slot for a job of that size.
func (s *scheduler) deservesSpare(tenant string, memoryMB int64) bool {
	if _, used := s.load(); time.Since(s.spares.turnover) < s.spares.after || used+memoryMB > s.memoryMB {
		return false
	}
	tenants, spare := map[string]bool{tenant: true}, 0
	for _, t := range s.tasks[running] {
		if tenants[t.Lane.Tenant] = true; t.spare {
			spare++
		}
	}
	ordinary := len(s.tasks[running]) - spare
	return len(tenants) > 1 && spare < max(s.awake, leastSpares) && s.share(tenant) < max(ordinary/len(tenants), 1)
}

// startSpares starts the waiting jobs that deserve it, and sees to the next poll.
func (s *scheduler) startSpares() {
	for _, t := range slices.Clone(s.tasks[waiting]) {
		if s.deservesSpare(t.Lane.Tenant, t.memoryMB) {
			s.start(t, true)
		}
	}
	if !s.spares.watching && !s.stopped && len(s.lanes) > 1 && len(s.tasks[running]) > 0 {
		s.spares.watching = true
		time.AfterFunc(pollEvery, s.poll)
	}
}

// poll looks for jobs that no worker had room for: first where some were seen, and then in each lane in turn.
func (s *scheduler) poll() {
	s.mu.Lock()
	defer s.reschedule()
	s.spares.watching = false
	if s.stopped || s.room() > 0 && len(s.tasks[waiting]) == 0 || len(s.tasks[storing]) > 2*s.slots {
		return
	}
	lanes := slices.SortedFunc(slices.Values(s.lanes), func(a, b *lane) int {
		return cmp.Or(trueFirst(a.backlog > 0, b.backlog > 0), a.polled.Compare(b.polled))
	})
	polls := 0
	for _, l := range lanes {
		expectedMB := l.lastMB
		if time.Since(l.polled) > queue.Heartbeat {
			expectedMB = 1 // Its next job may be smaller.
		}
		if polls < mostPolls && s.mayPull(l) && s.deservesSpare(l.Tenant, expectedMB) {
			polls++
			l.pulled, l.polled = time.Now(), time.Now()
			l.puller.Poll()
		}
	}
}

// noteWaiting moves a lane in which jobs were seen to the front of the polls.
func (l *lane) noteWaiting(state queue.LaneState) {
	if state.Waiting > 0 {
		l.polled = time.Time{}
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
