package queue

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// together has jobs wait in a busy group until all are there, and returns what became of each.
func together(t *testing.T, q *Queue, jobs []*Job) []error {
	known, grouped := q.Jobs.store.groups.Load(jobs[0].Lane.in().jobs())
	if !grouped {
		t.Fatal("the stream takes no batches")
	}
	g := known.(*group)
	g.busy, g.batch = true, 0
	failures, ended := make([]error, len(jobs)), make(chan struct{})
	for i, job := range jobs {
		go func() {
			request, _ := Encode(schema.Request{Code: job.ID})
			failures[i] = q.Jobs.Enqueue(t.Context(), job, request)
			ended <- struct{}{}
		}()
	}
	for waiting := 0; waiting < len(jobs); time.Sleep(time.Millisecond) {
		g.mu.Lock()
		waiting = len(g.waiting)
		g.mu.Unlock()
	}
	g.drain()
	for range jobs {
		<-ended
	}
	return failures
}

func keyedJobs(from, to int) (jobs []*Job) {
	for i := from; i < to; i++ {
		lane := Lane{Pool: Pool{Tier: schema.TierProcess}, Tenant: "a"}
		jobs = append(jobs, &Job{Lane: lane, ID: NewJobID(lane.Tier, "a", fmt.Sprint(i)), Digest: "keyed"})
	}
	return jobs
}

func TestWritesThatWaitShareABatchAndKeepTheirOwnOutcomes(t *testing.T) {
	r := newSnapshotRig(t, 1, 1<<30)
	q := r.dispatcher
	stored := func(job *Job) (header nats.Header) {
		t.Helper()
		msg, err := q.Jobs.store.last(t.Context(), job.Lane.in().jobs(), job.Ref().jobFilter())
		r.check(err)
		if msg == nil || msg.Sequence != job.Seq {
			t.Fatalf("a job was said to lie at %d, and is %+v", job.Seq, msg)
		}
		return msg.Header
	}
	first, batches := keyedJobs(0, 20), map[string]int{}
	r.check(errors.Join(together(t, q, first)...))
	for _, job := range first {
		batches[stored(job).Get("Nats-Batch-Id")]++
	}
	if len(batches) != 1 || batches[""] > 0 {
		t.Errorf("the jobs went in these batches: %v", batches)
	}

	// One repeat, even on another lane, makes NATS refuse the whole batch.
	second := keyedJobs(19, 30)
	second[0].Lane.Image = "other"
	failures := together(t, q, second)
	if !errors.Is(failures[0], ErrDuplicate) {
		t.Errorf("the repeat got %v", failures[0])
	}
	r.check(errors.Join(failures[1:]...))
	for _, job := range append(second[1:], first[19]) {
		stored(job)
	}
}
