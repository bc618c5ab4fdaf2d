//go:build linux

package worker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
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
	Usage(ctx context.Context) (_ schema.Sample, cpu time.Duration, _ error)
	CPU(ctx context.Context) (time.Duration, error)
	WhyNoMemory() string
	Done() <-chan struct{}
	Close()
}

type engineRunner struct {
	*engine.Engine
	// unload, if set, frees the image once the engine has closed.
	unload func() error
}

func (e engineRunner) Close() error {
	if e.Engine.Close(); e.unload != nil {
		return e.unload()
	}
	return nil
}

func (e engineRunner) Host(ctx context.Context, req schema.SessionRequest, network *engine.Network, allowRoot bool) (liveSandbox, error) {
	return e.Open(ctx, req, network, allowRoot)
}

func (e engineRunner) Restore(ctx context.Context, req schema.SessionRequest, network *engine.Network, allowRoot bool, from engine.Origin) (liveSandbox, bool, error) {
	return e.Resume(ctx, req, network, allowRoot, from)
}

// health is whether the jobs of a queue.Pool can be taken.
type health struct {
	queue.Pool
	lastProblem atomic.Pointer[string]
	// memory is nil until it is known what the tier offers to saved memory.
	memory atomic.Pointer[string]
	// faulted asks for another try at a sandbox.
	faulted chan struct{}
}

func (h *health) init(name queue.Pool) {
	h.Pool, h.faulted = name, make(chan struct{}, 1)
	h.lastProblem.Store(new("starting"))
}

// problem says why no jobs are taken, and is empty if they are.
func (h *health) problem() string { return *h.lastProblem.Load() }

// pool is the engine of one tier and image.
type pool struct {
	health
	runner
	// digest is the image's, and empty for the host's own interpreters.
	digest string
	// cold is set if its sandboxes have no templates.
	cold bool
	// stored is set for an image that the worker was started with, and sharing held while that is published.
	stored  vmimages.Image
	sharing sync.Mutex
	// offered is nil until the languages are known.
	offered atomic.Pointer[schema.LanguageSet]
	// tried is closed after the first try at a sandbox.
	tried chan struct{}
}

func newPool(name queue.Pool, r runner) *pool {
	p := &pool{runner: r, tried: make(chan struct{})}
	p.init(name)
	return p
}

// languages returns what the image can run, as far as that is known yet.
func (p *pool) languages() schema.LanguageSet {
	if known := p.offered.Load(); known != nil {
		return *known
	}
	return schema.LanguageSet{}
}

// checkLanguage refuses code in a language that the image lacks.
func (p *pool) checkLanguage(image string, req schema.Request) error {
	if language := queue.LanguageOf(req); language != "" && p.languages().Lacks(language) {
		return queue.Pool{Tier: p.Tier, Image: image}.MissingLanguage(language, p.languages())
	}
	return nil
}

// fault stops pulls for the pool until it has made a sandbox again.
func (p *pool) fault(err error) {
	p.lastProblem.Store(new(err.Error()))
	signal(p.faulted)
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
			w.announce(p.Tier, "taking jobs", "image", p.Image, "isolation", p.Isolation())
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
