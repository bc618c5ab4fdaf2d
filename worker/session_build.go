//go:build linux

package worker

import (
	"context"
	"errors"
	"io"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// useBuilder makes a call of a build. Like a cell, it waits for any snapshot, and the next waits for it.
func (h *hosted) useBuilder(ctx context.Context, call func(session.Builder) error) error {
	inside, leave, err := h.enter(ctx, true)
	if err != nil {
		return err
	}
	defer leave()
	builder, ok := inside.liveSandbox.(session.Builder)
	if !ok {
		return errors.New("this sandbox cannot build")
	}
	return h.conclude(call(builder))
}

func (h *hosted) RunStep(ctx context.Context, step session.Step, emit func(schema.Event)) (outcome schema.Outcome, err error) {
	err = h.useBuilder(ctx, func(builder session.Builder) (err error) {
		stops := h.stops.Load()
		if outcome, err = builder.RunStep(ctx, step, emit); err != nil {
			return err
		}
		cell := relay.Cell{ID: queue.NewCellID(h.ref, ""), Request: schema.Request{Command: step.Args, Code: step.Script, User: schema.Root}}
		h.audit(cell, schema.Result{ID: cell.ID, Outcome: outcome, Tier: h.ref.Tier, Worker: h.ss.w.o.Name, Attempt: 1, TraceID: telemetry.TraceID(ctx)})
		if outcome.Status == schema.StatusTimeout && h.stops.Load() != stops {
			return errCutOff
		}
		return nil
	})
	return outcome, err
}

func (h *hosted) Unpack(ctx context.Context, to session.Destination, tar io.Reader) error {
	return h.useBuilder(ctx, func(builder session.Builder) error { return builder.Unpack(ctx, to, tar) })
}
