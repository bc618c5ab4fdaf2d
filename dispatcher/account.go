package dispatcher

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// countLag covers the time for which NATS may leave a job that it has confirmed
// out of its lane's count.
const countLag = 250 * time.Millisecond

// account keeps count of one tenant's waiting jobs.
type account struct {
	// admitted counts jobs ever let through, including those on their way.
	admitted, arriving atomic.Int64
	// counting is held from an exact count until that job is stored.
	counting sync.Mutex

	mu sync.Mutex
	// lanes holds what was last read of each, and opened the cap it was given.
	lanes  map[queue.Lane]queue.LaneState
	opened map[queue.Lane]int
	// base plus admitted is the most jobs that can be waiting, but for those
	// that other dispatchers admitted since the last survey.
	base int64
	// settled is when a count is sure to include every job stored so far.
	settled time.Time
}

func newAccount() *account {
	return &account{lanes: map[queue.Lane]queue.LaneState{}, opened: map[queue.Lane]int{}}
}

// open makes sure that the lane exists and has the tenant's cap.
func (a *account) open(ctx context.Context, lanes queue.Lanes, lane queue.Lane, maxRunning int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if has, ok := a.opened[lane]; ok && has == maxRunning {
		return nil
	}
	if err := lanes.Open(ctx, lane, maxRunning); err != nil {
		return err
	}
	state, err := lanes.Get(ctx, lane)
	if err != nil {
		return err
	}
	a.base += state.Waiting - a.lanes[lane].Waiting
	a.opened[lane], a.lanes[lane] = maxRunning, state
	return nil
}

// expect counts a job from now on. Call the result once it is stored, or has failed.
func (a *account) expect() (arrived func()) {
	a.arriving.Add(1)
	a.admitted.Add(1)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.settled = time.Now().Add(countLag)
		a.arriving.Add(-1)
	}
}

func (a *account) estimate() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.base + a.admitted.Load()
}

// outset is what a count can be sure to see: so many admitted jobs, and the lanes that were known.
type outset struct {
	stored int64
	lanes  map[queue.Lane]queue.LaneState
}

// now returns the outset of a count that begins now.
func (a *account) now() outset {
	return outset{a.admitted.Load() - a.arriving.Load(), a.known()}
}

func (a *account) known() map[queue.Lane]queue.LaneState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.lanes)
}

func (a *account) count(ctx context.Context, lanes queue.Lanes) (doubt time.Duration, err error) {
	before := a.now()
	var states []queue.LaneState
	for lane := range before.lanes {
		state, err := lanes.Get(ctx, lane)
		if err != nil {
			return 0, err
		}
		states = append(states, state)
	}
	return a.update(states, before), nil
}

// update takes the lanes as they were read after an outset, and keeps any that was opened meanwhile.
// If they fell though no worker took a job, NATS may be behind: the estimate then
// stays, and doubt is how long it will be until such a count can be believed.
func (a *account) update(states []queue.LaneState, before outset) (doubt time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old, base, taken := a.lanes, -before.stored, false
	a.lanes = map[queue.Lane]queue.LaneState{}
	for _, state := range states {
		a.lanes[state.Lane] = state
		base += state.Waiting
		taken = taken || state.Delivered != old[state.Lane].Delivered
	}
	for lane, state := range old {
		_, seen := a.lanes[lane]
		if _, sought := before.lanes[lane]; !seen && sought {
			delete(a.opened, lane) // It may have been deleted, and opening it again is harmless.
		} else if !seen {
			a.lanes[lane] = state
			base += state.Waiting
		}
	}
	if base < a.base && !taken {
		doubt = max(time.Until(a.settled), 0)
	}
	if doubt == 0 {
		a.base = base
	}
	return doubt
}
