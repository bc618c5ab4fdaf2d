package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.opentelemetry.io/otel"

	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var tracer = otel.Tracer("github.com/sandfleet/sandfleet/worker")

// preheatAfter spares a worker that runs one quick job from warming what it will not need.
const preheatAfter = 300 * time.Millisecond

// Engine runs jobs and sessions on one driver and image. It is safe for concurrent use.
type Engine struct {
	driver    sandbox.Driver
	image     *sandbox.Image
	isolation string
	pools     *pools
	memory    func() (offer, whyNot string)
	// definitions are those of all languages, whether the image has them or not.
	definitions func() language.Set
	// inDemand is false until a cached image has had its first job.
	inDemand atomic.Bool
	// SessionsHaveRoot is the guess with which Ready warms sandboxes for sessions.
	// From the first session on, they are warmed like the latest.
	SessionsHaveRoot bool
}

// New keeps at most slots warm sandboxes of each kind. The driver stays the caller's.
func New(driver sandbox.Driver, image *sandbox.Image, slots int, log hclog.Logger) *Engine {
	e := &Engine{driver: driver, image: image, isolation: driver.Isolation(), pools: newPools(driver, max(slots, 1), log)}
	e.memory = sync.OnceValues(e.findMemory)
	e.definitions = sync.OnceValue(func() language.Set { return language.With(image.Stored.Manifest.Definitions) })
	e.pools.standBy = e.standBy
	e.inDemand.Store(image.Cached == nil)
	return e
}

// spec describes the sandbox that serves a program.
func (e *Engine) spec(template forkserver.Template, limits schema.Limits, disk, root bool) sandbox.Spec {
	if !e.image.Runtime.Forks() {
		template = forkserver.Plain
	}
	spec := sandbox.Spec{Image: e.image, Template: template, Disk: disk, Root: disk && root, Cold: e.pools.cold.Load()}
	spec.Size = e.driver.Size(spec, limits)
	return spec
}

// Ready returns nil once a sandbox is warm, or the error of an attempt to make one.
func (e *Engine) Ready(ctx context.Context) error {
	e.inDemand.Store(true)
	if err := e.pools.keep(ctx, e.spec(forkserver.Plain, schema.DefaultLimits(), false, false)); err != nil {
		return err
	}
	e.pools.later(preheatAfter, func(ctx context.Context) {
		_ = e.pools.keep(ctx, e.spec(forkserver.Data, schema.DefaultLimits(), false, false)) // a job that needs it will hear of the failure
		e.pools.favour(e.spec(forkserver.Data, schema.DefaultDiskLimits(), true, e.SessionsHaveRoot), false)
	})
	return nil
}

// Warm counts the sandboxes that wait for a job or a session.
func (e *Engine) Warm() int { return e.pools.warm() }

// Isolation names what walls programs in.
func (e *Engine) Isolation() string { return e.isolation }

// Languages lists what the image can run as code.
func (e *Engine) Languages() []schema.Language {
	return append([]schema.Language{}, e.image.Runtime.Names()...)
}

// MemoryMB is the most host memory that a sandbox with these limits can take.
func (e *Engine) MemoryMB(limits schema.Limits) int64 {
	limits = limits.Or(schema.DefaultLimits())
	return max(e.spec(forkserver.Plain, limits, false, false).Size.MemoryMB, limits.MemoryMB)
}

// Close destroys the warm sandboxes. Every job must have returned, and every session been closed.
func (e *Engine) Close() { e.pools.close() }
