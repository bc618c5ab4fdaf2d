//go:build linux

package worker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// promise is how long a slot is kept for a pull on a lane that had a backlog.
// Its jobs may have gone to other workers, or be held back by max_running.
const promise = 25 * time.Millisecond

// scheduler decides when to pull, from which lane, and when a job may start.
//
// While there is room, every lane that looked empty has one pull waiting, so a
// new job starts at once. Lanes with a backlog take turns instead, the tenant
// with the fewest running jobs first. A waiting pull can bring a job when the
// room has just been taken; that job gets the next slot, or goes back.
type scheduler struct {
	slots, awake int
	memoryMB     int64
	serve        func(*task)

	mu      sync.Mutex
	lanes   []*lane
	running []*task
	waiting []*task
	storing []*task
	// sessionMB is reserved by sessions, and lastMB by the latest job.
	sessionMB, lastMB int64
	turns             uint64
	stopped, sampling bool
}

type lane struct {
	queue.Lane
	pool       *pool
	puller     *queue.Puller
	maxRunning int

	// pulled is when the waiting pull was sent, or zero if there is none.
	pulled  time.Time
	backlog bool
	// promised is set while a slot is kept for the waiting pull.
	promised *time.Timer
	// seatless counts jobs that wait for one of the tenant's seats.
	seatless int
	turn     uint64
}

func newScheduler(o Options, serve func(*task)) *scheduler {
	s := &scheduler{memoryMB: cmp.Or(o.MemoryMB, hostMemoryMB()), serve: serve}
	s.slots, s.awake = capacity(o.Slots)
	return s
}

// change runs edit under the lock, and then acts on what it changed.
func (s *scheduler) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	for len(s.waiting) > 0 && s.fits(s.waiting[0]) {
		t := s.waiting[0]
		s.waiting, s.running = slices.Delete(s.waiting, 0, 1), append(s.running, t)
		t.admitted <- struct{}{}
	}
	if len(s.waiting) == 0 && !s.stopped {
		s.pull()
	}
	if !s.sampling && s.wantsSamples() {
		s.sampling = true
		go s.sample()
	}
}

func (s *scheduler) kick() { s.change(func() {}) }

// load returns the processors and the memory that running jobs may use.
func (s *scheduler) load() (cpus float64, memoryMB int64) {
	for _, t := range s.running {
		memoryMB += t.memoryMB
		if !t.asleep {
			cpus += s.weight(t)
		}
	}
	return cpus, memoryMB + s.sessionMB
}

func (s *scheduler) weight(t *task) float64 {
	if s.awake == s.slots {
		return 1
	}
	return min(max(t.Limits.CPUs, 1), float64(s.awake-1))
}

// fits lets any job run alone, since a limit says what it may use, not what it will.
func (s *scheduler) fits(t *task) bool {
	cpus, memoryMB := s.load()
	return len(s.running) == 0 ||
		len(s.running) < s.slots && cpus+s.weight(t) <= float64(s.awake) && memoryMB+t.memoryMB <= s.memoryMB
}

// room returns how many more jobs like the last could start.
func (s *scheduler) room() int {
	cpus, memoryMB := s.load()
	if len(s.storing) > 2*s.slots {
		return 0 // Results are not getting stored.
	}
	room := min(s.slots-len(s.running), int(float64(s.awake)-cpus), int((s.memoryMB-memoryMB)/max(s.lastMB, 1)))
	if len(s.running) == 0 {
		return max(room, 1)
	}
	return room
}

func (s *scheduler) pull() {
	room := s.room()
	if room <= 0 {
		return
	}
	var due []*lane
	for _, l := range s.lanes {
		switch {
		case l.promised != nil:
			room--
		case !l.pulled.IsZero() || l.seatless > 0 || l.pool.problem() != "":
		case l.backlog:
			due = append(due, l)
		default:
			l.pull()
		}
	}
	slices.SortFunc(due, func(a, b *lane) int {
		return cmp.Or(cmp.Compare(s.share(a.Tenant), s.share(b.Tenant)), cmp.Compare(a.turn, b.turn))
	})
	for _, l := range due[:max(0, min(room, len(due)))] {
		l.pull()
		pulled := l.pulled
		l.promised = time.AfterFunc(promise, func() {
			s.change(func() {
				if l.pulled.Equal(pulled) {
					l.promised, l.backlog = nil, false
				}
			})
		})
	}
}

// share counts the slots that a tenant has.
func (s *scheduler) share(tenant string) (slots int) {
	for _, t := range s.running {
		if t.Lane.Tenant == tenant {
			slots++
		}
	}
	return slots
}

func (l *lane) pull() {
	l.pulled = time.Now()
	l.puller.Pull()
}

func (l *lane) answered() {
	if l.promised != nil {
		l.promised.Stop()
	}
	l.pulled, l.promised = time.Time{}, nil
}

// addLane starts pulling from a lane of one of the worker's pools, or changes its cap.
func (w *Worker) addLane(state queue.LaneState) {
	s, p := w.scheduler, w.pool(state.Pool)
	s.change(func() {
		if i := slices.IndexFunc(s.lanes, func(l *lane) bool { return l.Lane == state.Lane }); i >= 0 {
			s.lanes[i].maxRunning = state.MaxRunning
			return
		}
		if p == nil || s.stopped {
			return
		}
		l := &lane{Lane: state.Lane, pool: p, maxRunning: state.MaxRunning, backlog: state.Waiting > 0}
		var err error
		if l.puller, err = w.queue.Lanes.Puller(l.Lane, func(d *queue.Delivery) { s.arrived(l, d) }); err == nil {
			s.lanes = append(s.lanes, l)
		}
	})
}

func (s *scheduler) arrived(l *lane, d *queue.Delivery) {
	s.change(func() {
		l.answered()
		if l.backlog = d != nil && d.More; d == nil {
			return
		}
		t := &task{Delivery: d, lane: l, memoryMB: l.pool.MemoryMB(d.Limits), admitted: make(chan struct{}, 1)}
		s.turns++
		l.turn, s.lastMB = s.turns, t.memoryMB
		s.waiting = append(s.waiting, t)
		s.serve(t)
	})
}

// revive forgets pulls that were lost with a connection or a leader.
func (s *scheduler) revive() {
	s.change(func() {
		for _, l := range s.lanes {
			if !l.pulled.IsZero() && time.Since(l.pulled) > queue.PullWait+queue.Heartbeat/2 {
				l.answered()
			}
		}
	})
}

// move takes a job out of whichever list it is in, and puts it in another or none.
func (s *scheduler) move(t *task, to *[]*task) {
	for _, list := range []*[]*task{&s.waiting, &s.running, &s.storing} {
		if i := slices.Index(*list, t); i >= 0 {
			*list = slices.Delete(*list, i, i+1)
		}
	}
	if to != nil {
		*to = append(*to, t)
	}
}

func (s *scheduler) stop() {
	s.change(func() {
		s.stopped = true
		for _, l := range s.lanes {
			l.puller.Close()
		}
	})
}

// read runs look under the lock.
func (s *scheduler) read(look func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	look()
}
