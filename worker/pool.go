//go:build linux

package worker

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// runner is the part of an engine that the worker uses. Tests and benchmarks of
// the queue put something lighter than a sandbox behind it.
type runner interface {
	Ready(ctx context.Context) error
	Run(ctx context.Context, job engine.Job) (schema.Result, error)
	Host(ctx context.Context, req schema.SessionRequest, network *engine.Network) (liveSandbox, error)
	Warm() int
	Isolation() string
	MemoryMB(limits schema.Limits) int64
	Close() error
}

type liveSandbox interface {
	session.Session
	Done() <-chan struct{}
	Close()
}

type engineRunner struct{ *engine.Engine }

func (e engineRunner) Host(ctx context.Context, req schema.SessionRequest, network *engine.Network) (liveSandbox, error) {
	return e.Open(ctx, req, network, false)
}

// pool is the engine of one tier and image, and whether it works.
type pool struct {
	queue.Pool
	runner
	trouble atomic.Pointer[string]
	// tried is closed after the first try at a sandbox. faulted asks for another.
	tried, faulted chan struct{}
}

func newPool(name queue.Pool, r runner) *pool {
	p := &pool{Pool: name, runner: r, tried: make(chan struct{}), faulted: make(chan struct{}, 1)}
	p.trouble.Store(new("starting"))
	return p
}

// problem says why the pool takes no jobs, and is empty if it does.
func (p *pool) problem() string { return *p.trouble.Load() }

// fault stops pulls for the pool until it has made a sandbox again.
func (p *pool) fault(err error) {
	p.trouble.Store(new(err.Error()))
	select {
	case p.faulted <- struct{}{}:
	default:
	}
}

func (w *Worker) pool(name queue.Pool) *pool {
	if i := slices.IndexFunc(w.pools, func(p *pool) bool { return p.Pool == name }); i >= 0 {
		return w.pools[i]
	}
	return nil
}

// tend tries a sandbox at start and after each fault, until one can be made.
func (w *Worker) tend(p *pool) {
	for first, pause := true, time.Second; ; first = false {
		err := p.Ready(w.life)
		if w.life.Err() != nil {
			return
		}
		if err != nil {
			p.trouble.Store(new(err.Error()))
			w.log.Error("cannot make a sandbox, so taking no jobs for now", "tier", p.Tier, "image", p.Image, "error", err)
		} else {
			p.trouble.Store(new(""))
			w.log.Info("taking jobs", "tier", p.Tier, "image", p.Image, "isolation", p.Isolation())
			w.scheduler.kick()
		}
		w.report(p.Tier)
		if first {
			close(p.tried)
		}
		if err != nil {
			queue.Sleep(w.life, pause)
			pause = min(2*pause, 15*time.Second)
			continue
		}
		select {
		case <-p.faulted:
			pause = time.Second
		case <-w.life.Done():
			return
		}
	}
}
