//go:build linux

package worker

import (
	"cmp"
	"context"
	"errors"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// RunCell runs a cell and stores its result, so that its id works like a job's.
func (h *hosted) RunCell(ctx context.Context, cell relay.Cell, emit func(schema.Event)) (schema.Result, error) {
	if err := h.Info().Admit(cell.Request); err != nil {
		return schema.Result{}, err
	}
	w, ref := h.ss.w, queue.Ref{Tier: h.ref.Tier, Tenant: h.ref.Tenant, ID: cell.ID}
	inside, release := h.Use()
	defer release()
	if err := h.checkLanguage(ctx, cell.Request); err != nil {
		return schema.Result{}, err
	}
	held, err := w.holdCell(ctx, ref)
	if err != nil {
		return schema.Result{}, err
	}
	letGo := func() { w.executions.remove(ref, func() {}) }
	defer func() { letGo() }()
	if cell.Digest != "" {
		if result, repeated, err := w.earlierResult(ctx, ref, cell.Digest); repeated {
			return result, err
		}
	}
	if w.draining.Err() != nil {
		return schema.Result{}, relay.Lost(h.ref.ID, "its worker is shutting down")
	}

	result, err := inside.Exec(held.ctx, cell.Request, emit)
	if refusal, ok := errors.AsType[*schema.Error](err); ok && refusal.Code == schema.CodeSessionLost {
		result = schema.Result{Outcome: schema.Outcome{Status: schema.StatusLost}, Reason: refusal.Message}
	} else if err != nil {
		return result, err
	}
	if result.Status == schema.StatusCanceled {
		result.Reason = queue.ReasonCanceled
		if errors.Is(context.Cause(held.ctx), errShutdown) {
			result.Status, result.Reason, err = schema.StatusLost, errShutdown.Error(), relay.Lost(h.ref.ID, "its worker is shutting down")
		}
	}
	result.ID, result.Tier, result.Worker, result.Attempt, result.TraceID = cell.ID, ref.Tier, w.o.Name, 1, telemetry.TraceID(ctx)
	h.audit(cell, result)
	held.ended.Store(true)
	keep, small := w.prepareStore(ref, cell.Digest, result)
	if !small {
		keep() // a caller on NATS reads a large result from the store
		return result, err
	}
	// The answer need not wait for the disk. Whoever asks by id or by key meanwhile does.
	afterwards := letGo
	letGo = func() {
		go func() {
			keep()
			afterwards()
		}()
	}
	return result, err
}

// checkLanguage allows for a cell that takes its language from its context.
func (h *hosted) checkLanguage(ctx context.Context, req schema.Request) error {
	refusal := h.pool.checkLanguage(req)
	if refusal == nil || req.Language != "" {
		return refusal
	}
	contexts, err := h.sandbox.Contexts(ctx)
	for _, c := range contexts {
		if c.Name == req.Context {
			req.Language = c.Language
		}
	}
	return cmp.Or(err, h.pool.checkLanguage(req))
}

// holdCell waits for any cell that runs under the same idempotency key.
func (w *Worker) holdCell(ctx context.Context, ref queue.Ref) (*execution, error) {
	for {
		held, added := w.executions.add(ctx, ref, nil)
		if added {
			held.started.Store(true)
			return held, nil
		}
		select {
		case <-held.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (w *Worker) earlierResult(ctx context.Context, ref queue.Ref, digest string) (result schema.Result, repeated bool, err error) {
	record, err := w.queue.Results.Record(ctx, ref)
	if err != nil || record.State != queue.Done {
		return result, err != nil, err
	}
	if record.Digest != digest {
		return result, true, queue.KeyConflict()
	}
	result, err = w.queue.Results.Read(ctx, ref, record)
	return result, true, err
}

// prepareStore returns what stores a cell's result. The cell has run, so its caller
// gets the result even if that fails.
func (w *Worker) prepareStore(ref queue.Ref, digest string, result schema.Result) (keep func(), small bool) {
	record, err := w.queue.Results.Prepare(w.life, ref, digest, result)
	return func() {
		if err == nil {
			_, _, err = w.queue.Results.Replace(w.life, ref, queue.Record{}, record)
		}
		if err != nil {
			w.log.Warn("could not store a cell's result", "id", ref.ID, "error", err)
		}
	}, record.Small()
}

func (h *hosted) audit(cell relay.Cell, result schema.Result) {
	info := h.Info()
	audit := telemetry.Audit{
		Tenant: h.ref.Tenant, User: cell.Request.User, CodeSHA256: telemetry.CodeDigest(cell.Request),
		Image: info.Image, Network: info.Network, Session: info.ID,
	}
	if h.proxy != nil {
		report := h.proxy.TakeReport()
		audit.Contacted, audit.Refused = report.Contacted, report.Refused
	}
	h.ss.w.ended(audit, result)
}
