package dispatcher

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
)

// nearCap is the room under max_queued below which an estimate will not do.
const nearCap = 256

// backlog refuses work when a tenant's queue is full. Far from the cap it
// goes by the last survey, so admitting a job costs no round trip.
type backlog struct {
	lanes    queue.Lanes
	o        Options
	accounts sync.Map // a tenant's name to its *account
	health   health
}

func (b *backlog) account(tenant string) *account {
	known, ok := b.accounts.Load(tenant)
	if !ok {
		known, _ = b.accounts.LoadOrStore(tenant, newAccount())
	}
	return known.(*account)
}

// admit calls enqueue if there is room for one more job in the lane.
func (b *backlog) admit(ctx context.Context, lane queue.Lane, rules config.Tenant, enqueue func() error) error {
	if err := b.lanes.Refusal(lane.Tier); err != nil {
		return err
	}
	a, most := b.account(lane.Tenant), int64(cmp.Or(rules.MaxQueued, b.o.MaxQueued))
	if err := a.open(ctx, b.lanes, lane, rules.MaxRunning); err != nil {
		return err
	}
	if a.estimate()+nearCap > most {
		a.counting.Lock()
		defer a.counting.Unlock()
		doubt, err := a.count(ctx, b.lanes)
		if doubt > 0 && a.estimate() >= most && queue.Sleep(ctx, doubt) {
			_, err = a.count(ctx, b.lanes)
		}
		if err != nil {
			return err
		}
		if a.estimate() >= most {
			return queueFull(lane.Tenant, most)
		}
	}
	defer a.expect()()
	return enqueue()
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
			if err := a.open(ctx, b.lanes, lane, file.Tenants[name.(string)].MaxRunning); err != nil {
				b.o.Log.Warn("a new max_running will apply with the tenant's next job", "tenant", name, "error", err)
			}
		}
		return true
	})
}

// survey reads every lane, and checks the streams.
func (d *Dispatcher) survey(ctx context.Context) {
	var checking sync.WaitGroup
	defer checking.Wait()
	checking.Go(func() { d.checkStreams(ctx) })
	b := d.backlog
	before, byTenant := map[string]outset{}, map[string][]queue.LaneState{}
	b.accounts.Range(func(name, known any) bool {
		before[name.(string)], byTenant[name.(string)] = known.(*account).now(), nil
		return true
	})
	lanes, err := d.lanes(ctx)
	if err != nil {
		return
	}
	for _, state := range lanes {
		byTenant[state.Tenant] = append(byTenant[state.Tenant], state)
	}
	for name, states := range byTenant {
		b.account(name).update(states, before[name])
	}
}

func (d *Dispatcher) lanes(ctx context.Context) (all []queue.LaneState, err error) {
	for _, tier := range d.served.tiers() {
		lanes, err := d.queue.Lanes.List(ctx, tier)
		if err != nil {
			return nil, err
		}
		all = append(all, lanes...)
	}
	return all, nil
}
