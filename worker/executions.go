//go:build linux

package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// Why an execution's context ends.
var (
	errCanceled = errors.New(queue.ReasonCanceled)
	errShutdown = errors.New("its worker shut down while it ran")
	errCutOff   = errors.New("its worker was cut off from the queue while it ran")
)

// execution is a job or a cell in this worker's hands.
type execution struct {
	ref     queue.Ref
	ctx     context.Context
	cancel  context.CancelCauseFunc
	started atomic.Bool
	// ended is set once a cell only waits for its result to be stored.
	ended atomic.Bool
	done  chan struct{}
	// task is nil for a cell.
	task *task
	// claim is a job's. A cell has that of its call.
	claim *budget.Claim
	// callers counts those who wait for a cell.
	callers atomic.Int64
	// describe is set once it has started.
	describe atomic.Pointer[func() schema.ExecutionDetails]
}

// noteResult has lists show a result from before its caller can have it.
func (h *execution) noteResult(about queue.About, result schema.Result) {
	h.describe.Store(new(func() schema.ExecutionDetails { return about.Ended(h.ref, result) }))
}

// await counts a caller until ctx ends. A cell is interrupted once none is left.
func (h *execution) await(ctx context.Context) {
	h.callers.Add(1)
	context.AfterFunc(ctx, func() {
		if h.callers.Add(-1) == 0 {
			h.cancel(nil)
		}
	})
}

// executions is all that the worker holds.
type executions struct {
	memory *budget.Budget

	mu   sync.Mutex
	held map[queue.Ref]*execution
	// withdrawn remembers cancellations that may have overtaken their jobs.
	withdrawn map[queue.Question]time.Time
}

func newExecutions(memory *budget.Budget) *executions {
	return &executions{memory: memory, held: map[queue.Ref]*execution{}, withdrawn: map[queue.Question]time.Time{}}
}

// add returns a new execution, or else the one that is already held.
func (a *executions) add(ctx context.Context, ref queue.Ref, t *task) (h *execution, added bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h, ok := a.held[ref]; ok {
		return h, false
	}
	h = &execution{ref: ref, task: t, done: make(chan struct{})}
	if t != nil {
		ctx, h.claim = a.memory.Open(ctx, ref.Tenant)
	}
	h.ctx, h.cancel = context.WithCancelCause(ctx)
	a.held[ref] = h
	if t != nil && !a.withdrawn[queue.Question{Ref: ref, Verb: queue.Cancel, Seq: t.Seq}].IsZero() {
		h.cancel(errCanceled)
	}
	return h, true
}

// remove calls last, which may make the execution arrive again, once it could be added again.
func (a *executions) remove(ref queue.Ref, last func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.held[ref]
	delete(a.held, ref)
	last()
	h.cancel(nil)
	h.claim.Close()
	close(h.done)
}

func (a *executions) answer(question queue.Question) schema.Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	h, held := a.held[question.Ref]
	if !held {
		if question.Seq > 0 {
			a.withdrawn[question] = time.Now()
		}
		return ""
	}
	if question.Verb == queue.Cancel {
		h.cancel(errCanceled)
	}
	switch {
	case h.ended.Load():
		return "" // the asker is woken by the result instead
	case h.started.Load():
		return schema.StatusRunning
	case question.Verb == queue.Running:
		return ""
	}
	return schema.StatusQueued
}

func (a *executions) all() []*execution {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.withdrawn, func(_ queue.Question, at time.Time) bool { return time.Since(at) > 2*queue.Lease })
	return slices.Collect(maps.Values(a.held))
}

func (a *executions) cancelAll(cause error) {
	for _, h := range a.all() {
		h.cancel(cause)
	}
}

// wait reports whether the worker's hands were empty before ctx ended.
func (a *executions) wait(ctx context.Context) bool {
	for held := a.all(); len(held) > 0; held = a.all() {
		select {
		case <-held[0].done:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
