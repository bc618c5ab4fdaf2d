// Package drive sends jobs in a chosen shape, and times and judges each one.
package drive

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
)

// Target runs one request and returns the JSON of its result.
type Target func(ctx context.Context, request json.RawMessage) (json.RawMessage, error)

// Sample is one finished job. Its times count from the start of the run.
type Sample struct {
	Name string
	workload.Verdict
	// Due is when the job should have been sent, and Done when its answer came.
	Due, Done time.Duration
}

// Latency includes any time that the job waited to be sent.
func (s Sample) Latency() time.Duration { return s.Done - s.Due }

// Run sends jobs until the shape is complete, and returns the time from the
// start to the last answer. It calls record from one goroutine at a time. If
// ctx ends first, jobs still under way go unrecorded.
func Run(ctx context.Context, target Target, source *workload.Source, shape Shape, record func(Sample)) time.Duration {
	r := &run{target: target, source: source, shape: shape, record: record, start: time.Now()}
	if shape.Open() {
		r.openLoop(ctx)
	} else {
		r.closedLoop(ctx)
	}
	r.senders.Wait()
	return time.Since(r.start)
}

type run struct {
	target  Target
	source  *workload.Source
	shape   Shape
	start   time.Time
	senders sync.WaitGroup

	mu     sync.Mutex
	record func(Sample)
}

// closedLoop keeps a number of callers busy: each sends when it has its answer.
func (r *run) closedLoop(ctx context.Context) {
	var taken atomic.Int64
	// over wakes the callers that a ramp has not reached when the run ends.
	over, finish := context.WithCancel(ctx)
	defer finish()
	for caller := range r.shape.Concurrency {
		joins := r.shape.Ramp / time.Duration(r.shape.Concurrency) * time.Duration(caller)
		if !r.shape.includes(caller, joins) || !sleepUntil(over, r.start.Add(joins)) {
			return
		}
		r.senders.Go(func() {
			defer finish()
			for ctx.Err() == nil && r.shape.includes(int(taken.Add(1))-1, time.Since(r.start)) {
				job := r.source.Next()
				r.send(ctx, job, time.Since(r.start))
			}
		})
	}
}

// openLoop sends by the clock, however the fleet is doing.
func (r *run) openLoop(ctx context.Context) {
	inFlight := make(chan struct{}, r.shape.Concurrency)
	next := r.shape.arrivals()
	for sent := 0; ; sent++ {
		due := next()
		if !r.shape.includes(sent, due) || !sleepUntil(ctx, r.start.Add(due)) {
			return
		}
		select {
		case inFlight <- struct{}{}:
		case <-ctx.Done():
			return
		}
		job := r.source.Next()
		r.senders.Go(func() {
			r.send(ctx, job, due)
			<-inFlight
		})
	}
}

func (r *run) send(ctx context.Context, job workload.Job, due time.Duration) {
	limited, cancel := context.WithTimeout(ctx, cmp.Or(r.shape.Timeout, job.Timeout))
	defer cancel()
	answer := workload.Answer{Sent: time.Now()}
	answer.Body, answer.Err = r.target(limited, job.Body)
	answer.Received = time.Now()
	if answer.Err != nil && ctx.Err() != nil {
		return
	}
	sample := Sample{Name: job.Name, Verdict: job.Judge(answer), Due: due, Done: answer.Received.Sub(r.start)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record(sample)
}
