package engine

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

const (
	// shrinkEvery is how often a pool gives back what it has not needed.
	shrinkEvery = 30 * time.Second
	// afterReply keeps refills and teardowns from competing with a reply on its way out.
	afterReply = 2 * time.Millisecond
	// refillDelay is how long a refill waits for the job that caused it to end.
	refillDelay = 25 * time.Millisecond
	// createTimeout allows for the first boot of a microVM on an emulated CPU.
	createTimeout = 20 * time.Minute
)

var errClosed = errors.New("the worker is stopping")

// pools keeps sandboxes warm ahead of demand, and destroys used ones off the reply path.
type pools struct {
	driver sandbox.Driver
	slots  int
	log    hclog.Logger
	// standBy starts the compiler that a sandbox's spec names.
	standBy func(context.Context, *box) error

	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	// dying bounds the teardowns in progress.
	dying chan struct{}
	// cold is set once the image has been found to make no template.
	cold atomic.Bool

	mu     sync.Mutex
	bySpec map[sandbox.Spec]*pool
	// favoured is the one kind of sandbox with a disk that stays warm without demand.
	favoured *pool
}

type pool struct {
	idle    []*box
	waiters []chan delivery
	making  int
	// target is how many to keep idle. It grows with each miss, and shrinks towards floor.
	target, floor int
	// fewest is the least that have been idle since the last shrink.
	fewest int
	missed bool
}

// unused is 1 for a pool that wants a sandbox and cannot make one, so that it too shrinks.
func (p *pool) unused() int {
	if len(p.idle)+p.making == 0 {
		return 1
	}
	return 0
}

type delivery struct {
	box *box
	err error
}

func newPools(driver sandbox.Driver, slots int, log hclog.Logger) *pools {
	ps := &pools{driver: driver, slots: slots, log: log, bySpec: map[sandbox.Spec]*pool{}, dying: make(chan struct{}, 2*slots+4)}
	ps.ctx, ps.cancel = context.WithCancel(context.Background())
	ps.work.Go(func() {
		for ps.sleep(shrinkEvery) {
			ps.shrink()
		}
	})
	return ps
}

// sleep reports whether the pools are still open after a while.
func (ps *pools) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ps.ctx.Done():
		return false
	}
}

func (ps *pools) of(k sandbox.Spec) *pool {
	if ps.bySpec[k] == nil {
		ps.bySpec[k] = &pool{}
	}
	return ps.bySpec[k]
}

// take returns a sandbox that no job has used, waiting for one if it must.
func (ps *pools) take(ctx context.Context, k sandbox.Spec) (*box, error) {
	ps.mu.Lock()
	p := ps.of(k)
	if len(p.idle) > 0 {
		b := p.idle[0]
		p.idle = slices.Delete(p.idle, 0, 1)
		p.fewest = min(p.fewest, len(p.idle))
		if len(p.idle) == 0 {
			ps.fill(k)
		} else {
			time.AfterFunc(refillDelay, func() { ps.refill(k) })
		}
		ps.mu.Unlock()
		return b, nil
	}
	if !k.Cold || ps.cold.Load() || p.missed { // or it may be asked for only once
		p.target, p.fewest = min(p.target+1, max(ps.slots, p.floor)), 0
	}
	p.missed = true
	return ps.await(ctx, k)
}

// await is called with the lock held, and releases it.
func (ps *pools) await(ctx context.Context, k sandbox.Spec) (*box, error) {
	p, mine := ps.of(k), make(chan delivery, 1)
	p.waiters = append(p.waiters, mine)
	ps.fill(k)
	ps.mu.Unlock()

	var err error
	select {
	case d := <-mine:
		return d.box, d.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-ps.ctx.Done():
		err = errClosed
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if at := slices.Index(p.waiters, mine); at >= 0 {
		p.waiters = slices.Delete(p.waiters, at, at+1)
	} else if d := <-mine; d.box != nil {
		ps.deliver(k, d)
	}
	return nil, err
}

// keep has a pool stay warm from now on, and waits until it is.
func (ps *pools) keep(ctx context.Context, k sandbox.Spec) error {
	ps.mu.Lock()
	p := ps.of(k)
	p.floor = min(2, ps.slots)
	p.target = max(p.target, p.floor)
	b, err := ps.await(ctx, k)
	if err != nil {
		return err
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.deliver(k, delivery{box: b})
	return nil
}

// later calls do after a while, unless the pools close first.
func (ps *pools) later(d time.Duration, do func(context.Context)) {
	ps.work.Go(func() {
		if ps.sleep(d) {
			do(ps.ctx)
		}
	})
}

// favour has a pool stay warm in place of the last one that was favoured. A guess
// that is not sure gives way to any such pool.
func (ps *pools) favour(k sandbox.Spec, sure bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.favoured != nil {
		if !sure {
			return
		}
		ps.favoured.floor = 0
	}
	p := ps.of(k)
	p.floor = min(2, ps.slots)
	ps.favoured, p.target = p, max(p.target, p.floor)
	if !sure {
		ps.fill(k)
	}
}

func (ps *pools) refill(k sandbox.Spec) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.fill(k)
}

// fill starts making what is lacking: side by side for jobs that wait, else one at a time.
func (ps *pools) fill(k sandbox.Spec) {
	p := ps.of(k)
	atOnce := min(max(len(p.waiters), 1), runtime.GOMAXPROCS(0))
	if len(p.idle) == 0 && p.target > 2 {
		atOnce = min(p.target, runtime.GOMAXPROCS(0))
	}
	for ps.ctx.Err() == nil && p.making < atOnce && len(p.idle)+p.making < max(p.target, len(p.waiters)) {
		p.making++
		ps.work.Go(func() { ps.make(k) })
	}
}

func (ps *pools) make(k sandbox.Spec) {
	thread.GrowStack()
	ctx, cancel := context.WithTimeout(ps.ctx, createTimeout)
	defer cancel()
	b, err := newBox(ctx, ps.driver, k)
	if err == nil && k.Standby.Language != "" && !ps.awaited(k) {
		if err = ps.standBy(ctx, b); err != nil {
			b, err = nil, errors.Join(err, b.destroy())
		}
	}
	if err != nil && ps.ctx.Err() == nil {
		ps.log.Error("cannot make a sandbox", "error", err)
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.of(k)
	p.making--
	ps.deliver(k, delivery{b, err})
	// After a failure, only a job that waits is reason to try again.
	if err == nil || len(p.waiters) > 0 {
		ps.fill(k)
	}
}

func (ps *pools) awaited(k sandbox.Spec) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return len(ps.of(k).waiters) > 0
}

func (ps *pools) deliver(k sandbox.Spec, d delivery) {
	if p := ps.of(k); len(p.waiters) > 0 {
		p.waiters[0] <- d
		p.waiters = slices.Delete(p.waiters, 0, 1)
	} else if d.box != nil {
		p.idle = append(p.idle, d.box)
	}
}

// release destroys a used sandbox in the background. It waits only if teardown has fallen far behind.
func (ps *pools) release(b *box) {
	ps.dying <- struct{}{}
	ps.work.Go(func() {
		defer func() { <-ps.dying }()
		ps.sleep(afterReply)
		ps.refill(b.spec)
		ps.destroy(b)
	})
}

func (ps *pools) destroy(b *box) {
	if err := b.destroy(); err != nil {
		ps.log.Error("cannot destroy a sandbox", "error", err)
	}
}

func (ps *pools) shrink() {
	var surplus []*box
	ps.mu.Lock()
	for k, p := range ps.bySpec {
		p.target = max(p.target-max((p.fewest+1)/2, p.unused()), p.floor)
		if extra := len(p.idle) - p.target; extra > 0 {
			surplus = append(surplus, p.idle[:extra]...)
			p.idle = slices.Delete(p.idle, 0, extra)
		}
		if p.fewest = len(p.idle); p.target+p.floor+p.making+len(p.idle)+len(p.waiters) == 0 {
			delete(ps.bySpec, k) // callers choose the sizes, so there is no end to the kinds
		}
	}
	ps.mu.Unlock()
	for _, b := range surplus {
		ps.destroy(b)
	}
}

func (ps *pools) warm() (n int) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.bySpec {
		n += len(p.idle)
	}
	return n
}

func (ps *pools) close() {
	ps.mu.Lock()
	ps.cancel()
	ps.mu.Unlock()
	ps.work.Wait()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var teardowns sync.WaitGroup
	for _, p := range ps.bySpec {
		for _, b := range p.idle {
			teardowns.Go(func() { ps.destroy(b) })
		}
		p.idle = nil
	}
	teardowns.Wait()
}
