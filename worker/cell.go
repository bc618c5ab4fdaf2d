//go:build linux

package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// RunCell runs a cell and stores its result, so that its id works like a job's.
func (h *hosted) RunCell(ctx context.Context, cell relay.Cell, emit func(schema.Event)) (schema.Result, error) {
	if err := h.Info().Admit(cell.Request); err != nil {
		return schema.Result{}, err
	}
	if cell.MostMS > 0 && cell.Request.Limits.TimeoutMS == 0 {
		cell.Request.Limits.TimeoutMS = min(h.Info().Limits.TimeoutMS, cell.MostMS)
	}
	w, ref := h.ss.w, queue.Ref{Tier: h.ref.Tier, Tenant: h.ref.Tenant, ID: cell.ID}
	inside, leave, err := h.enter(ctx, true)
	if err != nil {
		return schema.Result{}, err
	}
	defer leave()
	if err := h.checkLanguage(ctx, cell.Request); err != nil {
		return schema.Result{}, h.conclude(err)
	}
	held, err := w.holdCell(ctx, ref)
	if err != nil {
		return schema.Result{}, err
	}
	letGo := func() { w.executions.remove(ref, func() {}) }
	defer func() { letGo() }()
	var record queue.Record
	about := queue.AboutCell(h.Info(), cell.Request)
	if cell.Digest != "" {
		if record, err = h.claimKey(ctx, ref, cell.Digest, about); err != nil {
			return schema.Result{}, err
		}
		if record.State == queue.Done {
			return w.queue.Results.Read(ctx, ref, record)
		}
	}
	if w.draining.Err() != nil && !h.ref.Recorded() {
		return schema.Result{}, relay.Lost(h.ref.ID, "its worker is shutting down")
	}

	held.describe.Store(new(func() schema.ExecutionDetails {
		e := about.Pending(ref, about.Accepted)
		e.TraceID = telemetry.TraceID(ctx)
		return e
	}))
	stops := h.stops.Load()
	result, err := inside.Exec(held.ctx, cell.Request, emit)
	if result.Status == schema.StatusTimeout && h.stops.Load() != stops {
		result.Status, result.Reason = schema.StatusLost, errCutOff.Error()
	}
	if result, err = h.judge(held, result, err); err != nil && result.Status != schema.StatusLost {
		if record.State == queue.Started { // It was refused, so its key is free again.
			_, _, _ = w.queue.Results.Replace(w.life, ref, record, queue.Record{State: queue.Waiting})
		}
		return result, err
	}
	result.ID, result.Tier, result.Worker, result.Attempt, result.TraceID = cell.ID, ref.Tier, w.o.Name, 1, telemetry.TraceID(ctx)
	h.tell(&result)
	h.audit(cell, result)
	held.ended.Store(true)
	held.noteResult(about, result)
	keep, small := w.prepareStore(ref, record, cell.Digest, about, result)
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

// judge separates what a cell did from what happened to its session meanwhile.
func (h *hosted) judge(held *execution, result schema.Result, err error) (schema.Result, error) {
	if err = h.conclude(err); wire.HasCode(err, schema.CodeSessionLost) {
		result = schema.Result{Outcome: schema.Outcome{Status: schema.StatusLost}, Reason: err.Error()}
		if h.recovers() {
			result.Reason = queue.ReasonInFlight
		}
	}
	if err != nil {
		return result, err
	}
	if result.Status == schema.StatusCanceled {
		result.Reason = queue.ReasonCanceled
		if errors.Is(context.Cause(held.ctx), errShutdown) {
			result.Status, result.Reason = schema.StatusLost, errShutdown.Error()
			if !h.ref.Recorded() {
				err = relay.Lost(h.ref.ID, "its worker is shutting down")
			}
		}
	}
	return result, err
}

// maxTold bounds the cells that a session remembers having told of its loss.
const maxTold = 256

// tell adds to a result what has become of its session.
func (h *hosted) tell(result *schema.Result) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if result.Restored, result.ImageChanged = h.restored, h.info.ImageChanged; h.restored != nil {
		h.told = append(h.told[max(0, len(h.told)-maxTold):], result.ID)
	}
}

// Delivered heeds only cells of this stay, since an earlier one knew nothing of a later death.
func (h *hosted) Delivered(cell string) error {
	h.mu.Lock()
	told := slices.Contains(h.told, cell)
	if told {
		h.restored, h.told = nil, nil
	}
	h.mu.Unlock()
	if !told {
		return nil
	}
	return h.write(unchanged)
}

// checkLanguage allows for a cell that takes its language from its context.
func (h *hosted) checkLanguage(ctx context.Context, req schema.Request) error {
	refusal := h.image.checkLanguage(h.imageName, req)
	if refusal == nil || req.Language != "" {
		return refusal
	}
	contexts, err := h.box.Load().Contexts(ctx)
	for _, c := range contexts {
		if c.Name == req.Context {
			req.Language = c.Language
		}
	}
	return cmp.Or(err, h.image.checkLanguage(h.imageName, req))
}

// holdCell waits for any cell that runs under the same idempotency key. That one
// then goes on, though its first caller may have died.
func (w *Worker) holdCell(ctx context.Context, ref queue.Ref) (*execution, error) {
	for {
		held, added := w.executions.add(context.WithoutCancel(ctx), ref, nil)
		if held.await(ctx); added {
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

// claimKey returns the record of a cell that has an idempotency key, which is Done
// if the cell must not run. In a session that outlives its worker, it records the
// start, so that a repeat of a cell that was in flight finds it.
func (h *hosted) claimKey(ctx context.Context, ref queue.Ref, digest string, about queue.About) (queue.Record, error) {
	w := h.ss.w
	for {
		record, err := w.queue.Results.Record(ctx, ref)
		next := queue.Record{State: queue.Started, Attempts: 1, Instance: w.instance, Digest: digest}
		switch {
		case err != nil:
			return record, err
		case record.Digest != "" && record.Digest != digest:
			return record, queue.KeyConflict()
		case record.State == queue.Started:
			if next, err = w.queue.Results.Prepare(ctx, ref, digest, about, queue.InFlight(ref)); err != nil {
				return record, err
			}
		case record.State == queue.Done, !h.recovers():
			return record, nil
		}
		if now, won, err := w.queue.Results.Replace(w.life, ref, record, next); won || err != nil {
			if won && next.State == queue.Done {
				w.tallies[ref.Tier].Add(ref.Tenant, next)
			}
			return now, err
		}
	}
}

// prepareStore returns what stores a cell's result. The cell has run, so its caller gets the
// whole result even if that fails, or if the store has room only for the verdict.
func (w *Worker) prepareStore(ref queue.Ref, over queue.Record, digest string, about queue.About, result schema.Result) (keep func(), small bool) {
	body, err := queue.Encode(result)
	fits := err == nil && w.scheduler.rooms.spend(ref.Tenant, body.Size)
	var record queue.Record
	if fits || body.Size <= verdictBytes {
		record, err = w.queue.Results.Prepare(w.life, ref, digest, about, result)
	} else {
		err = queue.ErrFull
	}
	return func() {
		var won bool
		if err == nil {
			_, won, err = w.queue.Results.Replace(w.life, ref, over, record)
		}
		if errors.Is(err, queue.ErrFull) {
			if record, err = w.queue.Results.Prepare(w.life, ref, digest, about, verdictOf(result)); err == nil {
				_, won, err = w.queue.Results.Replace(w.life, ref, over, record)
			}
		}
		if won {
			w.tallies[ref.Tier].Add(ref.Tenant, record)
		} else if err != nil {
			w.log.Warn("could not store a cell's result", "id", ref.ID, "error", err)
		}
	}, err == nil && record.Small()
}

func (h *hosted) audit(cell relay.Cell, result schema.Result) {
	info := h.Info()
	audit := telemetry.Audit{
		Tenant: h.ref.Tenant, User: cell.Request.User, CodeSHA256: telemetry.CodeDigest(cell.Request),
		Image: info.Image, Network: info.Network, Session: info.ID,
	}
	if proxy := h.box.Load().proxy; proxy != nil {
		report := proxy.TakeReport()
		audit.Contacted, audit.Refused = report.Contacted, report.Refused
	}
	h.ss.w.ended(audit, result)
}
