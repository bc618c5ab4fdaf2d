package engine

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.opentelemetry.io/otel"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var tracer = otel.Tracer("github.com/sandfleet/sandfleet/worker")

// preheatAfter spares a worker that runs one quick job from loading the data template.
const preheatAfter = 300 * time.Millisecond

// Engine runs jobs and sessions on one tier and image. It is safe for concurrent use.
type Engine struct {
	tier  sandbox.Tier
	pools *pools
}

// New takes over a tier. It keeps at most slots warm sandboxes of each kind.
func New(tier sandbox.Tier, slots int, log hclog.Logger) *Engine {
	return &Engine{tier: tier, pools: newPools(tier, max(slots, 1), log)}
}

// Ready returns nil once a sandbox is warm, or the error of an attempt to make one.
func (e *Engine) Ready(ctx context.Context) error {
	size := e.tier.Size(schema.DefaultLimits())
	if err := e.pools.keep(ctx, kind{size, guest.Plain}); err != nil {
		return err
	}
	e.pools.keepLater(preheatAfter, kind{size, guest.Data})
	return nil
}

// Warm counts the sandboxes that wait for a job.
func (e *Engine) Warm() int { return e.pools.warm() }

// Isolation names what walls programs in.
func (e *Engine) Isolation() string { return e.tier.Isolation() }

// Languages lists what the image can run as code.
func (e *Engine) Languages() []schema.Language {
	return []schema.Language{schema.Bash, schema.JavaScript, schema.Python}
}

// MemoryMB is the most host memory that a sandbox with these limits can take.
func (e *Engine) MemoryMB(limits schema.Limits) int64 {
	limits = limits.Or(schema.DefaultLimits())
	return max(e.tier.Size(limits).MemoryMB, limits.MemoryMB)
}

// Close destroys the warm sandboxes and closes the tier. Every job must have
// returned, and every session been closed.
func (e *Engine) Close() error {
	e.pools.close()
	return e.tier.Close()
}
