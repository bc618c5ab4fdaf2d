//go:build linux

package worker

import (
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func TestJobThatKeepsFailingIsLostAfterThreeAttempts(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	_, s := r.worker(Options{})
	c := r.as("")
	result := c.expect(c.submit(schema.Request{Code: "fault"}), schema.StatusLost)
	if result.Attempt != 3 || s.runs.Load() != 3 || !strings.Contains(result.Reason, errBroken.Error()) {
		t.Errorf("after %d runs got %+v", s.runs.Load(), result)
	}
	c.expect(c.submit(schema.Request{Code: "fault", Retry: new(false)}), schema.StatusLost)
	if runs := s.runs.Load() - 3; runs != 1 {
		t.Errorf("a job that may not be retried started %d times", runs)
	}
}

func TestBrokenWorkerStopsPullingUntilItIsMended(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	_, s := r.worker(Options{})
	s.broken.Store(true)
	c := r.as("")
	// It never starts, so even without retry it is not lost.
	id := c.submit(schema.Request{Retry: new(false)})
	r.eventually("the fault is reported", func() bool {
		fleet, err := c.Fleet(t.Context())
		return err == nil && fleet.Workers[0].Pools[0].Problem == errBroken.Error() && fleet.Tiers[0].Backlog == 1
	})
	r.eventually("the pool is checked again", func() bool { return s.failedChecks.Load() >= 2 })
	if tries := s.failedRuns.Load(); tries != 1 {
		t.Errorf("the broken pool was given the job %d times", tries)
	}
	s.broken.Store(false)
	c.expect(id, schema.StatusOK)
}

func TestStopFinishesRunningJobsAndLeavesTheRest(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	w, _ := r.worker(Options{Slots: 1})
	c := r.as("")
	first, second := c.hold("first"), c.submit(schema.Request{})
	running, stopped := r.next(), make(chan error)
	go func() { stopped <- w.Stop(t.Context()) }()
	<-w.draining.Done()
	close(running.release)
	r.must(<-stopped)
	c.expect(first, schema.StatusOK)
	if status := c.status(second); status != schema.StatusQueued {
		t.Errorf("the second job is %s", status)
	}
}

func TestJobsCutShortByShutdownsAreNotLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	w, _ := r.worker(Options{})
	c := r.as("")
	id, once := c.hold("again"), c.submit(schema.Request{Code: "hold", Retry: new(false)})
	r.next()
	for range maxAttempts + 1 {
		r.next()
		r.must(w.Stop(ended()))
		w, _ = r.worker(Options{})
	}
	close(r.next().release)
	c.expect(id, schema.StatusOK)
	c.expect(once, schema.StatusLost)
}

func TestClaimThatNeverRanDoesNotCountAsAnAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	first, _ := r.worker(Options{})
	c := r.as("")
	id := c.hold("again")
	r.next()
	// This is what a worker leaves when its claim is stored but not confirmed.
	second, _ := r.worker(Options{})
	claim := queue.Record{State: queue.Started, Attempts: maxAttempts, Instance: second.instance}
	_, won, err := second.queue.Results.Replace(t.Context(), queue.Ref{Tier: schema.TierProcess, Tenant: "default", ID: id}, queue.Record{}, claim)
	if !won {
		t.Fatal("the claim was not stored:", err)
	}
	r.must(first.Stop(ended()))
	close(r.next().release)
	c.expect(id, schema.StatusOK)
}

func TestCancel(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	_, s := r.worker(Options{Slots: 1})
	c, elsewhere := r.as(""), r.through(r.dispatcher(), "")
	running, queued := c.hold("so far"), c.hold("never")
	r.next()
	if a, b := c.status(running), c.status(queued); a != schema.StatusRunning || b != schema.StatusQueued {
		t.Errorf("the jobs are %s and %s", a, b)
	}
	for _, job := range []struct{ id, stdout string }{{queued, ""}, {running, "so far"}, {running, "so far"}} {
		result, err := elsewhere.Cancel(t.Context(), job.id)
		if err != nil || result.Status != schema.StatusCanceled || result.Stdout != job.stdout {
			t.Errorf("got %+v and %v", result, err)
		}
	}
	finished := c.submit(schema.Request{})
	c.expect(finished, schema.StatusOK)
	if result, err := c.Cancel(t.Context(), finished); err != nil || result.Status != schema.StatusOK || s.runs.Load() != 2 {
		t.Errorf("after %d runs got %+v and %v", s.runs.Load(), result, err)
	}
}

func TestLargeRequestAndResult(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.worker(Options{})
	text := strings.Repeat("é\x01<", 1<<20)
	events := 0
	result, err := r.as("").Stream(t.Context(), schema.Request{Stdin: text}, func(e schema.Event) {
		if e.Text == text {
			events++
		}
	})
	if err != nil || result.Stdout != text || events != 1 {
		t.Errorf("got %d bytes, %d whole events and %v", len(result.Stdout), events, err)
	}
}

func TestStalledReaderDelaysNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.worker(Options{Slots: 1})
	c := r.as("")
	ids, resume, streamed := make(chan string, 1), make(chan struct{}), make(chan error)
	var seen, last int64
	go func() {
		flood := schema.Request{Stdin: strings.Repeat("x", 32<<10), Args: make([]string, 2000)}
		_, err := c.Stream(t.Context(), flood, func(e schema.Event) {
			if seen++; seen == 1 {
				ids <- e.ID
				<-resume
			}
			if e.Seq <= last {
				t.Errorf("event %d came after %d", e.Seq, last)
			}
			last = e.Seq
		})
		streamed <- err
	}()
	c.expect(<-ids, schema.StatusOK)
	c.expect(c.submit(schema.Request{}), schema.StatusOK)
	close(resume)
	r.must(<-streamed)
	if last <= seen {
		t.Errorf("the reader saw %d events, numbered up to %d, and so no gap", seen, last)
	}
}

func TestEventsAreMarkedWithTheirAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.worker(Options{})
	var events []schema.Event
	_, err := r.as("").Stream(t.Context(), schema.Request{Code: "fault", Stdin: "x"}, func(e schema.Event) { events = append(events, e) })
	r.must(err)
	if len(events) != maxAttempts {
		t.Fatalf("got %+v", events)
	}
	for i, e := range events {
		if e.Attempt != i+1 || e.Seq != int64(i+1) {
			t.Errorf("event %d is %+v", i, e)
		}
	}
}
