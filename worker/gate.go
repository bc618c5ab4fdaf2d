//go:build linux

package worker

import (
	"context"
	"slices"
	"sync"
)

// gate keeps a session's calls and its snapshots apart. Whoever waits to shut it
// holds back new cells. Other calls pass for as long as a cell runs, since the
// cell may be waiting for one of them.
type gate struct {
	mu sync.Mutex
	// changed is closed at the next change of the fields below.
	changed      chan struct{}
	cells, calls int
	shutters     int
	isShut       bool
	// inHand holds the number of each cell and call, and entered the latest.
	inHand  []uint64
	entered uint64
}

// when calls act, under the lock, as soon as ready holds.
func (g *gate) when(ctx context.Context, ready func() bool, act func()) error {
	for {
		g.mu.Lock()
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed, passed := g.changed, ready()
		if passed {
			g.changeLocked(act)
		}
		g.mu.Unlock()
		if passed {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (g *gate) change(act func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changeLocked(act)
}

func (g *gate) changeLocked(act func()) {
	if act(); g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

func (g *gate) enter(ctx context.Context, cell bool) (leave func(), err error) {
	count := &g.calls
	if cell {
		count = &g.cells
	}
	var number uint64
	err = g.when(ctx, func() bool { return !g.isShut && (g.shutters == 0 || !cell && g.cells > 0) }, func() {
		*count++
		g.entered++
		number, g.inHand = g.entered, append(g.inHand, g.entered)
	})
	return func() {
		g.change(func() {
			*count--
			g.inHand = slices.DeleteFunc(g.inHand, func(n uint64) bool { return n == number })
		})
	}, err
}

func (g *gate) hasCells() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.cells > 0
}

// holdBack admits no new cell until release is called. Others may shut the gate meanwhile.
func (g *gate) holdBack() (release func()) {
	g.change(func() { g.shutters++ })
	return func() { g.change(func() { g.shutters-- }) }
}

// shut waits for the calls in progress, and then admits none until open is called.
func (g *gate) shut(ctx context.Context) error {
	defer g.holdBack()()
	return g.when(ctx, func() bool { return !g.isShut && g.cells+g.calls == 0 }, func() { g.isShut = true })
}

// outwait returns once the calls now in progress have ended, and holds nobody back.
func (g *gate) outwait(ctx context.Context) error {
	var latest uint64
	g.change(func() { latest = g.entered })
	return g.when(ctx, func() bool { return len(g.inHand) == 0 || g.inHand[0] > latest }, func() {})
}

// force is shut, but leaves the calls in progress to their fate.
func (g *gate) force(ctx context.Context) error {
	return g.when(ctx, func() bool { return !g.isShut }, func() { g.isShut = true })
}

func (g *gate) open() { g.change(func() { g.isShut = false }) }
