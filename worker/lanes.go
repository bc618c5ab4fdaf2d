//go:build linux

package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// reservationTime is how long a slot is kept for a pull on a lane that had a
// backlog. Its jobs may have gone to other workers, or be held back by max_running.
const reservationTime = 25 * time.Millisecond

// mostPulled bounds one pull, and so the jobs that go back if they turn out larger than their lane's last.
const mostPulled = 16

// A lane is not pulled from while so many of its jobs wait for images, or for so many different ones.
const maxFetchingJobs, maxFetchingImages = 256, 8

// supply is where a lane's jobs get their sandboxes: in a pool, or for AnyImage on a shelf.
type supply struct {
	pool  *pool
	shelf *shelf
}

func (s supply) problem() string {
	if s.shelf != nil {
		return s.shelf.problem()
	}
	return s.pool.problem()
}

func (s supply) readyImage(pin queue.Pin) image {
	if s.shelf != nil {
		return s.shelf.readyImage(pin)
	}
	return image{pool: s.pool}
}

// lane is the scheduler's view of a queue.Lane, under the scheduler's lock.
type lane struct {
	queue.Lane
	supply
	puller     *queue.Puller
	maxRunning int

	// pulled is when the waiting pull was sent, or zero if there is none.
	pulled time.Time
	// backlog counts the jobs that were seen to wait, and expected those that the waiting pull may still bring.
	backlog, expected int
	// reservation is set while slots are kept for those.
	reservation *time.Timer
	// lastMB and lastCPUs are the memory and the weight of its latest job.
	lastMB   int64
	lastCPUs float64
	turn     uint64
	// polled is when it was last looked into for a spare slot, and vacated when one of its jobs last gave up a seat.
	polled, vacated time.Time
}

// addLane starts pulling from a lane of one of the worker's pools, or changes its cap.
func (s *scheduler) addLane(lanes queue.Lanes, state queue.LaneState, from supply) {
	s.mu.Lock()
	defer s.reschedule()
	if i := slices.IndexFunc(s.lanes, func(l *lane) bool { return l.Lane == state.Lane }); i >= 0 {
		s.lanes[i].maxRunning = state.MaxRunning
		s.lanes[i].noteWaiting(state)
		return
	}
	if s.stopped {
		return
	}
	l := &lane{Lane: state.Lane, supply: from, maxRunning: state.MaxRunning, backlog: int(min(state.Waiting, 1))}
	var err error
	if l.puller, err = lanes.Puller(l.Lane, func(d *queue.Delivery) { s.arrive(l, d) }); err == nil {
		s.lanes = append(s.lanes, l)
	}
}

// expireReservation frees the slots that were kept for a pull, if that still waits.
func (s *scheduler) expireReservation(l *lane, pulled time.Time) {
	s.mu.Lock()
	defer s.reschedule()
	if l.pulled.Equal(pulled) {
		l.reservation, l.backlog = nil, 0
	}
}

// forgetLostPulls makes way for new pulls after a connection or a leader was lost.
func (s *scheduler) forgetLostPulls() {
	s.mu.Lock()
	defer s.reschedule()
	for _, l := range s.lanes {
		if !l.pulled.IsZero() && time.Since(l.pulled) > queue.PullWait+queue.Heartbeat/2 {
			l.answered()
		}
	}
}

func (s *scheduler) maxRunning(l *lane) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return l.maxRunning
}

// vacatedSince reports whether one of a lane's jobs has given up a seat since then.
func (s *scheduler) vacatedSince(l *lane, then time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return l.vacated.After(then)
}

// pull asks for more jobs while there is room.
//
// Every lane that looked empty has one pull waiting, so a new job starts at
// once. Lanes with a backlog take turns instead, the tenant with the fewest
// running jobs first, and one pull asks for all the turns that its lane has got.
// A waiting pull can bring a job when the room has just been
// taken; that job gets the next slot, or goes back.
func (s *scheduler) pull() {
	room := s.room()
	if room <= 0 {
		return
	}
	var due []*lane
	for _, l := range s.lanes {
		switch {
		case l.reservation != nil:
			room -= l.expected
		case !s.mayPull(l):
		case l.backlog > 0:
			due = append(due, l)
		default:
			l.pull(1)
		}
	}
	if room <= 0 || len(due) == 0 {
		return
	}
	for l, jobs := range s.deal(room, due) {
		l.pull(jobs)
		pulled := l.pulled
		l.reservation = time.AfterFunc(reservationTime, func() { s.expireReservation(l, pulled) })
	}
}

// deal hands out free slots one at a time, and returns how many each lane got.
func (s *scheduler) deal(room int, due []*lane) map[*lane]int {
	shares, dealt := map[string]int{}, map[*lane]int{}
	for _, t := range s.tasks[running] {
		shares[t.Lane.Tenant]++
	}
	for _, l := range s.lanes {
		if l.reservation != nil {
			shares[l.Tenant] += l.expected
		}
	}
	cpus, memoryMB := s.load()
	for room > 0 && len(due) > 0 {
		l := slices.MinFunc(due, func(a, b *lane) int {
			return cmp.Or(cmp.Compare(shares[a.Tenant], shares[b.Tenant]), cmp.Compare(s.turns[a.Tenant], s.turns[b.Tenant]),
				cmp.Compare(dealt[a], dealt[b]), cmp.Compare(a.turn, b.turn))
		})
		// Only a lane's first job is taken on trust.
		fits := cpus+l.lastCPUs <= float64(s.awake) && memoryMB+l.lastMB <= s.memoryMB && l.lastCPUs > 0
		if dealt[l] > 0 && (!fits || dealt[l] >= min(l.backlog, mostPulled)) {
			due = slices.DeleteFunc(due, func(other *lane) bool { return other == l })
			continue
		}
		dealt[l]++
		shares[l.Tenant]++
		room, cpus, memoryMB = room-1, cpus+l.lastCPUs, memoryMB+l.lastMB
	}
	return dealt
}

func (s *scheduler) mayPull(l *lane) bool {
	return l.pulled.IsZero() && !s.cordoned.Load() && !s.awaitsSeat(l) && !s.awaitsImages(l) && l.problem() == "" && s.rooms.has(l.Tenant)
}

func (s *scheduler) awaitsSeat(l *lane) bool {
	return slices.ContainsFunc(s.tasks[awaitingSeat], func(t *task) bool { return t.lane == l })
}

func (s *scheduler) awaitsImages(l *lane) bool {
	jobs, images := 0, make([]queue.Pin, 0, maxFetchingImages)
	for _, t := range s.tasks[fetching] {
		if t.lane != l {
			continue
		}
		if jobs++; !slices.Contains(images, t.Pin) {
			images = append(images, t.Pin)
		}
	}
	return jobs >= maxFetchingJobs || len(images) >= maxFetchingImages
}

// share counts the slots that a tenant has.
func (s *scheduler) share(tenant string) (slots int) {
	for _, t := range s.tasks[running] {
		if t.Lane.Tenant == tenant {
			slots++
		}
	}
	return slots
}

func (l *lane) pull(jobs int) {
	if l.pulled, l.expected = time.Now(), jobs; jobs > 1 {
		l.puller.PullSeveral(jobs, reservationTime)
	} else {
		l.puller.Pull()
	}
}

func (l *lane) answered() {
	if l.reservation != nil {
		l.reservation.Stop()
	}
	l.pulled, l.reservation, l.expected = time.Time{}, nil, 0
}
