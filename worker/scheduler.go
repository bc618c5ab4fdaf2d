//go:build linux

package worker

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// stage is where a job stands with the scheduler.
//
//	arrive ─────────────▶ waiting ─▶ running ─ finish ─▶ storing ─ release ─▶ gone
//	   │                  ▲  ▲          │
//	   ▼                  │ resume   suspend
//	fetching ── fetched ──┘  │          ▼
//	                         awaitingSeat
//
// The scheduler itself starts a waiting job when it fits. A job that is not to
// run is finished or released from whichever stage it has reached.
type stage int

const (
	gone stage = iota
	fetching
	waiting
	running
	awaitingSeat
	storing
	stages
)

// scheduler decides when to pull, from which lane, and when a job may start.
// Each transition takes the lock, and ends in reschedule.
type scheduler struct {
	slots, awake int
	memoryMB     int64
	serve        func(*task)
	rooms        rooms
	cordoned     atomic.Bool

	mu    sync.Mutex
	lanes []*lane
	// tasks holds the jobs of each stage, in the order in which they reached it.
	tasks [stages][]*task
	// sessionMB is reserved by sessions, and lastMB by the latest job.
	sessionMB, lastMB int64
	// turn counts the jobs that have arrived, and turns holds the number of each tenant's latest.
	turn              uint64
	turns             map[string]uint64
	stopped, sampling bool
	spares            spares
}

func newScheduler(o Options, serve func(*task)) *scheduler {
	s := &scheduler{memoryMB: cmp.Or(o.MemoryMB, hostMemoryMB()), serve: serve, turns: map[string]uint64{}, spares: spares{after: stuckAfter}}
	s.slots, s.awake = capacity(o.Slots)
	return s
}

// arrive takes an answer to a lane's pull, which is nil if the lane was empty.
func (s *scheduler) arrive(l *lane, d *queue.Delivery) {
	s.mu.Lock()
	defer s.reschedule()
	if l.expected--; l.expected <= 0 || d == nil {
		l.answered()
	}
	if l.backlog = 0; d != nil {
		l.backlog = d.Behind
		s.admit(l, d)
	}
}

// takeHanded is arrive for a delivery that another worker pulled.
func (s *scheduler) takeHanded(d *queue.Delivery) bool {
	s.mu.Lock()
	defer s.reschedule()
	i := slices.IndexFunc(s.lanes, func(l *lane) bool { return l.Lane == d.Lane })
	if i < 0 || s.stopped || s.cordoned.Load() {
		return false
	}
	s.admit(s.lanes[i], d)
	return true
}

// hasRoomForHanded allows as many to wait as can compute at once.
func (s *scheduler) hasRoomForHanded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	ahead := len(s.tasks[waiting])
	for _, t := range s.tasks[fetching] {
		if t.Handed {
			ahead++
		}
	}
	return ahead < s.awake
}

func (s *scheduler) admit(l *lane, d *queue.Delivery) {
	t := &task{Delivery: d, lane: l, admitted: make(chan struct{}, 1)}
	s.turn++
	l.turn, s.turns[l.Tenant] = s.turn, s.turn
	if held := l.readyImage(d.Pin); held.pool != nil {
		s.await(t, held)
	} else {
		s.move(t, fetching)
	}
	s.serve(t)
}

func (s *scheduler) await(t *task, held image) {
	t.image, t.memoryMB = held, held.MemoryMB(t.Limits)
	s.lastMB, t.lane.lastMB, t.lane.lastCPUs = t.memoryMB, t.memoryMB, s.weight(t)
	s.move(t, waiting)
}

// fetched lets a job that now has its image wait for a slot.
func (s *scheduler) fetched(t *task, held image) {
	s.mu.Lock()
	defer s.reschedule()
	s.await(t, held)
}

// suspend frees a job's slot, and stops pulls on its lane, while it waits for a seat.
func (s *scheduler) suspend(t *task) {
	s.mu.Lock()
	defer s.reschedule()
	s.move(t, awaitingSeat)
}

// resume lets a job that now has a seat wait for a slot again.
func (s *scheduler) resume(t *task) {
	s.mu.Lock()
	defer s.reschedule()
	s.move(t, waiting)
}

// finish frees a job's slot while its outcome is stored.
func (s *scheduler) finish(t *task) {
	s.mu.Lock()
	defer s.reschedule()
	if t.seat.Load() != nil {
		t.lane.vacated = time.Now()
	}
	s.move(t, storing)
}

// release forgets a job. One that was given back is its lane's backlog again.
func (s *scheduler) release(t *task, givenBack bool) {
	s.mu.Lock()
	defer s.reschedule()
	s.move(t, gone)
	if givenBack {
		t.lane.backlog++
	}
}

// sessionsPartMB leaves a quarter of the memory to jobs, so that sessions never block them.
func (s *scheduler) sessionsPartMB() int64 { return s.memoryMB / 4 * 3 }

// reserveSession takes a worker's only session whatever its jobs have reserved.
func (s *scheduler) reserveSession(memoryMB int64, only bool) bool {
	s.mu.Lock()
	defer s.reschedule()
	if _, used := s.load(); !only && (s.sessionMB+memoryMB > s.sessionsPartMB() || used+memoryMB > s.memoryMB) {
		return false
	}
	s.sessionMB += memoryMB
	return true
}

func (s *scheduler) releaseSession(memoryMB int64) {
	s.mu.Lock()
	defer s.reschedule()
	s.sessionMB -= memoryMB
}

// poolReady resumes pulls for a pool that makes sandboxes again.
func (s *scheduler) poolReady() {
	s.mu.Lock()
	defer s.reschedule()
}

// cordon holds pulls back, or lets them go on. One that is waiting may still bring a job, which goes back.
func (s *scheduler) cordon(on bool) {
	s.mu.Lock()
	defer s.reschedule()
	s.cordoned.Store(on)
}

// stop withdraws all pulls for good.
func (s *scheduler) stop() {
	s.mu.Lock()
	defer s.reschedule()
	s.stopped = true
	for _, l := range s.lanes {
		l.puller.Close()
	}
}

// reschedule acts on what a transition changed, and releases the lock.
func (s *scheduler) reschedule() {
	defer s.mu.Unlock()
	for len(s.tasks[waiting]) > 0 && s.fits(s.tasks[waiting][0]) {
		s.start(s.tasks[waiting][0], false)
	}
	s.startSpares()
	if len(s.tasks[waiting]) == 0 && !s.stopped {
		s.pull()
	}
	if !s.sampling && s.wantsSamples() {
		s.sampling = true
		go s.sample()
	}
}

func (s *scheduler) start(t *task, spare bool) {
	if t.spare = spare; !spare {
		s.spares.turnover = time.Now()
	}
	s.move(t, running)
	t.admitted <- struct{}{}
}

func (s *scheduler) move(t *task, to stage) {
	if i := slices.Index(s.tasks[t.stage], t); i >= 0 {
		s.tasks[t.stage] = slices.Delete(s.tasks[t.stage], i, i+1)
	}
	if t.stage = to; to != gone {
		s.tasks[to] = append(s.tasks[to], t)
	}
}

// count returns how many of a tier's jobs are running, and how many storing.
func (s *scheduler) count(tier schema.Tier) (int, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var counts [stages]int
	for stage, tasks := range s.tasks {
		for _, t := range tasks {
			if t.Lane.Tier == tier {
				counts[stage]++
			}
		}
	}
	return counts[running], counts[storing]
}
