//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/tiers"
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

func openPools(ctx context.Context, o Options) (pools []*pool, err error) {
	if len(o.Tiers) > 1 && slices.Contains(o.Tiers, schema.TierProcess) {
		o.Log.Warn("this worker mixes the process tier with stronger ones: an escape from a process sandbox would reach their jobs too; in production give each tier its own hosts")
	}
	for _, tier := range o.Tiers {
		images, err := imagesOf(tier, o.Images)
		for i := 0; err == nil && i < len(images); i++ {
			var p *pool
			if p, err = openPool(ctx, o, queue.Pool{Tier: tier, Image: images[i]}); err == nil {
				pools = append(pools, p)
			}
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open the %s tier: %w", tier, err), closePools(pools))
		}
	}
	return pools, nil
}

// imagesOf returns a tier's images, in which "" is the host's interpreters.
func imagesOf(tier schema.Tier, named []string) (images []string, err error) {
	for _, image := range named {
		if image == queue.HostImage {
			image = ""
		}
		if !slices.Contains(images, image) && (image != "" || tier == schema.TierProcess) {
			images = append(images, image)
		}
	}
	if len(images) > 0 {
		return images, nil
	}
	image, err := tiers.DefaultImage(tier)
	return []string{image}, err
}

func openPool(ctx context.Context, o Options, name queue.Pool) (*pool, error) {
	dir, log := filepath.Join(o.Dir, string(name.Tier), name.Token()), o.Log.Named(string(name.Tier))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	tier, err := tiers.Open(ctx, o.Sandbox, name.Tier, name.Image, dir, log)
	if err != nil {
		return nil, err
	}
	slots, awake := capacity(o.Slots)
	return newPool(name, engineRunner{engine.New(tier, min(slots, awake), log)}), nil
}

func closePools(pools []*pool) (err error) {
	for _, p := range slices.Backward(pools) {
		err = errors.Join(err, p.Close())
	}
	return err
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
			queue.Pause(w.life, pause)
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
