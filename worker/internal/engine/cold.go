package engine

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// manyCases of a compiled program earn back a sandbox whose agent starts each with no fork of Python.
const manyCases = 8

// jobSpec is spec for a job. Most cached images serve one job or a few, so the first
// waits for no template that it can do without, and leaves no sandbox warm.
func (e *Engine) jobSpec(x execution, disk, allowRoot bool) sandbox.Spec {
	spec, cases := e.spec(templateFor(x.request, e.image.Runtime.Preload...), x.limits, disk, allowRoot), len(x.request.Cases)
	if first := !e.inDemand.Swap(true); first && spec.Template == forkserver.Plain && cases == 0 || x.compiled && cases >= manyCases {
		return e.coldSpec(spec, x.limits)
	}
	return spec
}

func (e *Engine) coldSpec(spec sandbox.Spec, limits schema.Limits) sandbox.Spec {
	spec.Cold = true
	spec.Size = e.driver.Size(spec, limits)
	return spec
}

// take returns a sandbox from the pools. Nobody has tried a cached image's Python, which may
// be too old for a template. If only a sandbox without one works, the image goes on without.
func (e *Engine) take(ctx context.Context, spec sandbox.Spec, limits schema.Limits) (*box, error) {
	b, err := e.pools.take(ctx, spec)
	if err == nil || ctx.Err() != nil || e.image.Cached == nil || !spec.Runtime().Forks() {
		return b, err
	}
	b, coldErr := e.pools.take(ctx, e.coldSpec(spec, limits))
	if coldErr != nil {
		return nil, err
	}
	if !e.pools.cold.Swap(true) {
		e.pools.log.Warn("the image's Python makes no template, so programs start cold", "image", e.image.Stored.Name, "reason", err)
	}
	return b, nil
}
