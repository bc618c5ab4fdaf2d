package dispatcher

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
)

// nearCap is the room under max_queued below which an estimate will not do.
const nearCap = 256

// backlog refuses work when a tenant's queue or the store is full. Far from a
// cap it goes by the last survey, so admitting a job costs no round trip.
type backlog struct {
	queue    *queue.Queue
	o        Options
	accounts sync.Map // a tenant's name to its *account

	// used is an estimate of the store's bytes, and limit zero or their most.
	used, limit atomic.Int64
	// failures counts the latest surveys that failed in a row.
	failures atomic.Int32
}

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
}

func newBacklog(q *queue.Queue, o Options) *backlog {
	b := &backlog{queue: q, o: o}
	b.limit.Store(o.MaxStoreBytes)
	return b
}

func (b *backlog) account(tenant string) *account {
	known, ok := b.accounts.Load(tenant)
	if !ok {
		known, _ = b.accounts.LoadOrStore(tenant, &account{lanes: map[queue.Lane]queue.LaneState{}, opened: map[queue.Lane]int{}})
	}
	return known.(*account)
}

// admit calls enqueue if there is room for one more job in the lane.
func (b *backlog) admit(ctx context.Context, lane queue.Lane, rules config.Tenant, enqueue func() (int, error)) error {
	// The last quarter is for the results of jobs that were accepted.
	if limit := b.limit.Load(); limit > 0 && b.used.Load() > limit/4*3 {
		return errStoreFull
	}
	a, most := b.account(lane.Tenant), int64(cmp.Or(rules.MaxQueued, b.o.MaxQueued))
	if err := a.open(ctx, b.queue, lane, rules.MaxRunning); err != nil {
		return err
	}
	if a.estimate()+nearCap > most {
		a.counting.Lock()
		defer a.counting.Unlock()
		if err := a.count(ctx, b.queue); err != nil {
			return err
		}
		if a.estimate() >= most {
			return full("tenant %q already has its max_queued of %d jobs waiting; try again when some have run", lane.Tenant, most)
		}
	}
	a.admitted.Add(1)
	a.arriving.Add(1)
	defer a.arriving.Add(-1)
	size, err := enqueue()
	const overhead = 1 << 10
	b.used.Add(int64(size) + overhead)
	return err
}

// open makes sure that the lane exists and has the tenant's cap.
func (a *account) open(ctx context.Context, q *queue.Queue, lane queue.Lane, maxRunning int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if has, ok := a.opened[lane]; ok && has == maxRunning {
		return nil
	}
	if err := q.OpenLane(ctx, lane, maxRunning); err != nil {
		return err
	}
	state, err := q.Lane(ctx, lane)
	if err != nil {
		return err
	}
	a.base += state.Waiting - a.lanes[lane].Waiting
	a.opened[lane], a.lanes[lane] = maxRunning, state
	return nil
}

func (a *account) estimate() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.base + a.admitted.Load()
}

// stored returns how many admitted jobs a count that begins now will see.
func (a *account) stored() int64 { return a.admitted.Load() - a.arriving.Load() }

func (a *account) known() map[queue.Lane]queue.LaneState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.lanes)
}

func (a *account) count(ctx context.Context, q *queue.Queue) error {
	before := a.stored()
	var states []queue.LaneState
	for lane := range a.known() {
		state, err := q.Lane(ctx, lane)
		if err != nil {
			return err
		}
		states = append(states, state)
	}
	a.update(states, before)
	return nil
}

// update takes the lanes as they were read after `before` jobs had been stored.
func (a *account) update(states []queue.LaneState, before int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.lanes
	a.lanes, a.base = map[queue.Lane]queue.LaneState{}, -before
	for _, state := range states {
		a.lanes[state.Lane] = state
		a.base += state.Waiting
	}
	for lane := range old {
		if _, seen := a.lanes[lane]; !seen {
			delete(a.opened, lane) // It may have been deleted, and opening it again is harmless.
		}
	}
}

// surveyed returns every lane as it was last read.
func (b *backlog) surveyed() map[queue.Lane]queue.LaneState {
	lanes := map[queue.Lane]queue.LaneState{}
	b.accounts.Range(func(_, known any) bool {
		maps.Copy(lanes, known.(*account).known())
		return true
	})
	return lanes
}

// applyCaps gives queued jobs the max_running of a new policy.
func (b *backlog) applyCaps(ctx context.Context, file *config.File) {
	b.accounts.Range(func(name, known any) bool {
		a := known.(*account)
		for lane := range a.known() {
			if err := a.open(ctx, b.queue, lane, file.Tenants[name.(string)].MaxRunning); err != nil {
				b.o.Log.Warn("a new max_running will apply with the tenant's next job", "tenant", name, "error", err)
			}
		}
		return true
	})
}

// survey reads every lane and the store's size.
func (d *Dispatcher) survey(ctx context.Context) {
	b := d.backlog
	if used, limit, err := d.queue.Usage(ctx, d.o.Storage); err == nil {
		b.used.Store(used)
		b.limit.Store(min(cmp.Or(limit, d.o.MaxStoreBytes), cmp.Or(d.o.MaxStoreBytes, limit)))
	}
	before, byTenant := map[string]int64{}, map[string][]queue.LaneState{}
	b.accounts.Range(func(name, known any) bool {
		before[name.(string)], byTenant[name.(string)] = known.(*account).stored(), nil
		return true
	})
	lanes, err := d.lanes(ctx)
	if err != nil {
		b.failures.Add(1)
		return
	}
	b.failures.Store(0)
	for _, state := range lanes {
		byTenant[state.Tenant] = append(byTenant[state.Tenant], state)
	}
	for name, states := range byTenant {
		b.account(name).update(states, before[name])
	}
}

func (d *Dispatcher) lanes(ctx context.Context) (all []queue.LaneState, err error) {
	for _, tier := range d.catalog.tiers() {
		lanes, err := d.queue.Lanes(ctx, tier)
		if err != nil {
			return nil, err
		}
		all = append(all, lanes...)
	}
	return all, nil
}
