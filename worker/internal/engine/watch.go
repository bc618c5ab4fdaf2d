package engine

import (
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

const (
	// checkEvery is how soon a program is stopped after one of its children ran
	// out of memory. A quick job ends before the first check.
	checkEvery = 200 * time.Millisecond
	leastCheck = 5 * time.Millisecond
	// A slow check is followed by a rest of restFactor times its length, up to mostRest.
	restFactor, mostRest = 20, 10 * time.Second
	// stopping is how long an agent has to stop a program.
	stopping = 30 * time.Second
)

// watch stops a program that passes a limit, is canceled, or cannot be metered.
type watch struct {
	box    *box
	limits schema.Limits
	before meter.Counters
	began  time.Time
	// deadline ends every wait for the agent.
	deadline *time.Timer

	mu      sync.Mutex
	process *agentclient.Process
	cause   schema.Status
	// unmetered is the meter's error, if that is the cause.
	unmetered error
	ended     bool
	check     *time.Timer
	clock     clock
	cancels   []func() bool
}

// start starts the program's clock.
func (w *watch) start(ctx, hearing context.Context, process *agentclient.Process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline.Stop()
	w.process, w.began = process, time.Now()
	w.check = time.AfterFunc(w.untilCheck(0), func() { w.count(hearing) })
	w.startClock(hearing)
	w.cancels = append(w.cancels, w.check.Stop, w.clock.timer.Stop,
		context.AfterFunc(ctx, func() { w.stop(hearing, schema.StatusCanceled, nil) }))
}

// untilCheck returns how soon the program could have used up its CPU time.
func (w *watch) untilCheck(used time.Duration) time.Duration {
	if w.limits.CPUMS == 0 {
		return checkEvery
	}
	left := time.Duration(w.limits.CPUMS)*time.Millisecond - used
	return min(max(time.Duration(float64(left)/max(w.limits.CPUs, 1)), leastCheck), checkEvery)
}

func (w *watch) overCPU(used time.Duration) bool {
	return w.limits.CPUMS > 0 && used > time.Duration(w.limits.CPUMS)*time.Millisecond
}

func (w *watch) count(ctx context.Context) {
	asked := time.Now()
	now, err := w.box.meter.Count(ctx)
	used := time.Duration(now.CPUNanos - w.before.CPUNanos)
	switch {
	case err != nil:
		w.stop(ctx, schema.StatusError, err)
	case now.OOMKills > w.before.OOMKills:
		w.stop(ctx, schema.StatusMemoryLimit, nil)
	case w.overCPU(used):
		w.stop(ctx, schema.StatusCPULimit, nil)
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		next := w.untilCheck(max(used, 0))
		if w.limits.CPUMS == 0 {
			// A microVM that meters itself does so on the program's CPU, and an emulated one slowly.
			next = max(next, min(restFactor*time.Since(asked), mostRest))
		}
		if !w.ended {
			w.check.Reset(next)
		}
	}
}

func (w *watch) stop(ctx context.Context, cause schema.Status, unmetered error) {
	w.mu.Lock()
	// Held throughout, so that a late stop cannot reach the same kernel's next cell.
	defer w.mu.Unlock()
	if w.ended || w.cause != "" {
		return
	}
	w.cause, w.unmetered = cause, unmetered
	w.deadline.Reset(stopping)
	_ = w.process.Stop(ctx) // if it fails, the deadline ends the wait
}

// end returns why the program was stopped, or "" if it was not.
func (w *watch) end() (cause schema.Status, unmetered error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	// The program's end may be heard before the timer that a stall has made late.
	w.clock.stalled = w.clock.stalled || w.process != nil && w.cause == "" && time.Since(w.clock.due) > stall
	for _, cancel := range w.cancels {
		cancel()
	}
	return w.cause, w.unmetered
}
