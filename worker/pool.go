//go:build linux

package worker

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// runner is the part of an engine that the worker uses. Tests and benchmarks of
// the queue put something lighter than a sandbox behind it.
type runner interface {
	Ready(ctx context.Context) error
	Run(ctx context.Context, job engine.Job) (schema.Result, error)
	Host(ctx context.Context, req schema.SessionRequest, network *engine.Network, allowRoot bool) (liveSandbox, error)
	Restore(ctx context.Context, req schema.SessionRequest, network *engine.Network, allowRoot bool, from engine.Origin) (_ liveSandbox, memoryKept bool, _ error)
	Memory() (offer, whyNot string)
	Warm() int
	Isolation() string
	Languages() []schema.Language
	MemoryMB(limits schema.Limits) int64
	Close() error
}

type liveSandbox interface {
	session.Session
	Save(ctx context.Context, to snapshot.Sink, memory bool) (engine.Saved, error)
	Pause(ctx context.Context, to snapshot.Sink, memory bool) (_ engine.Saved, thaw func(), _ error)
	Hold(ctx context.Context) (thaw func(), _ error)
	Thaw(ctx context.Context)
	Changed(ctx context.Context) bool
	Busy(ctx context.Context) bool
	WhyNoMemory() string
	Done() <-chan struct{}
	Close()
}

type engineRunner struct {
	*engine.Engine
	// driver is set for the one runner that closes it.
	driver sandbox.Driver
}

func (e engineRunner) Close() error {
	if e.Engine.Close(); e.driver != nil {
		return e.driver.Close()
	}
	return nil
}

func (e engineRunner) Host(ctx context.Context, req schema.SessionRequest, network *engine.Network, allowRoot bool) (liveSandbox, error) {
	return e.Open(ctx, req, network, allowRoot)
}

func (e engineRunner) Restore(ctx context.Context, req schema.SessionRequest, network *engine.Network, allowRoot bool, from engine.Origin) (liveSandbox, bool, error) {
	return e.Resume(ctx, req, network, allowRoot, from)
}

// pool is the engine of one tier and image, and whether it works.
type pool struct {
	queue.Pool
	runner
	// digest is the image's, and empty for the host's own interpreters.
	digest      string
	lastProblem atomic.Pointer[string]
	// offered is nil until the pool has made a sandbox.
	offered atomic.Pointer[schema.LanguageSet]
	// memory is nil until the pool knows what it offers to saved memory.
	memory atomic.Pointer[string]
	// tried is closed after the first try at a sandbox. faulted asks for another.
	tried, faulted chan struct{}
}

func newPool(name queue.Pool, r runner) *pool {
	p := &pool{Pool: name, runner: r, tried: make(chan struct{}), faulted: make(chan struct{}, 1)}
	p.lastProblem.Store(new("starting"))
	return p
}

// problem says why the pool takes no jobs, and is empty if it does.
func (p *pool) problem() string { return *p.lastProblem.Load() }

// languages returns what the image can run, as far as that is known yet.
func (p *pool) languages() schema.LanguageSet {
	if known := p.offered.Load(); known != nil {
		return *known
	}
	return schema.LanguageSet{}
}

// checkLanguage refuses code in a language that the image lacks.
func (p *pool) checkLanguage(req schema.Request) error {
	if language := queue.LanguageOf(req); language != "" && p.languages().Lacks(language) {
		return p.MissingLanguage(language, p.languages())
	}
	return nil
}

// fault stops pulls for the pool until it has made a sandbox again.
func (p *pool) fault(err error) {
	p.lastProblem.Store(new(err.Error()))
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

// monitor tries a sandbox at start and after each fault, until one can be made.
func (w *Worker) monitor(p *pool) {
	for first, pause := true, time.Second; ; first = false {
		err := p.Ready(w.life)
		if w.life.Err() != nil {
			return
		}
		if err != nil {
			p.lastProblem.Store(new(err.Error()))
			w.log.Error("cannot make a sandbox, so taking no jobs for now", "tier", p.Tier, "image", p.Image, "error", err)
		} else {
			p.offered.Store(new(schema.NewLanguageSet(p.Languages()...)))
			p.lastProblem.Store(new(""))
			w.log.Info("taking jobs", "tier", p.Tier, "image", p.Image, "isolation", p.Isolation())
			w.scheduler.poolReady()
		}
		w.report(p.Tier)
		if first {
			close(p.tried)
			w.findMemory(p)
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

// findMemory may take a moment, which a fleet made for one job should not spend.
func (w *Worker) findMemory(p *pool) {
	if !w.o.Throwaway {
		offer, _ := p.Memory()
		p.memory.Store(&offer)
		w.report(p.Tier)
	}
}
