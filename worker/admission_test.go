//go:build linux

package worker

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// idle returns a rig that has served the process tier, and has no worker now.
func idle(t testing.TB, hcl, key string, options ...func(*dispatcher.Options)) (*rig, caller) {
	r := newRig(t, hcl, options...)
	w, _ := r.worker(Options{})
	c := r.as(key)
	c.expect(c.submit(schema.Request{}), schema.StatusOK)
	r.must(w.Stop(t.Context()))
	return r, c
}

func TestJobsExpireWithNoWorkerAlive(t *testing.T) {
	t.Parallel()
	r, c := idle(t, "", "")
	patient := c.submit(schema.Request{})
	c.submit(schema.Request{QueueTimeoutMS: 50}) // Nobody asks about this one.
	if result, err := c.Run(t.Context(), schema.Request{QueueTimeoutMS: 50}); err != nil || result.Status != schema.StatusExpired {
		t.Errorf("got %+v and %v", result, err)
	}
	r.eventually("one job is left", func() bool {
		fleet, err := c.Fleet(t.Context())
		return err == nil && fleet.Tiers[0].Backlog == 1 && fleet.Tiers[0].OldestJobMS >= 50
	})
	_, s := r.worker(Options{Slots: 1})
	c.expect(patient, schema.StatusOK)
	c.expect(c.submit(schema.Request{}), schema.StatusOK)
	if s.runs.Load() != 2 {
		t.Errorf("there were %d runs", s.runs.Load())
	}
}

func TestADispatcherFindsJobsOfATierThatItHasNotHeardOf(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"", "key"} {
		r := newRig(t, "")
		unaware := r.as("")
		_, err := unaware.Result(t.Context(), queue.NewJobID(schema.TierProcess, "default", key))
		r.refused(err, schema.CodeNotFound)

		other, err := queue.ForDispatcher(r.nats.Local(), hclog.NewNullLogger())
		r.must(err)
		r.must(other.Streams.PrepareTier(t.Context(), schema.TierProcess, queue.Storage{ResultTTL: time.Hour}))
		r.must(other.Pools.Add(t.Context(), queue.Served{Pool: queue.Pool{Tier: schema.TierProcess}}))
		other.Close()
		id := r.through(r.dispatcher(), "").submit(schema.Request{IdempotencyKey: key})
		if status := unaware.status(id); status != schema.StatusQueued {
			t.Errorf("with key %q the job is %s", key, status)
		}
	}
}

func TestFullQueueRefusesAtItsCapAndDropsNothing(t *testing.T) {
	t.Parallel()
	r, c := idle(t, tenant("a", "max_queued = 5")+tenant("b", ""), "a")
	keyed := schema.Request{IdempotencyKey: "first"}
	ids := make(chan string, 20)
	ids <- c.submit(keyed)
	var callers sync.WaitGroup
	for range 19 {
		callers.Go(func() {
			if result, err := c.Submit(t.Context(), schema.Request{}); err == nil {
				ids <- result.ID
			}
		})
	}
	callers.Wait()
	if close(ids); len(ids) != 5 {
		t.Fatalf("%d jobs were accepted", len(ids))
	}
	_, err := r.through(r.dispatcher(), "a").Submit(t.Context(), schema.Request{})
	if r.refused(err, schema.CodeQueueFull).RetryAfter == 0 {
		t.Error("there is no hint when to retry")
	}
	c.submit(keyed)
	r.as("b").submit(schema.Request{})
	r.worker(Options{})
	for id := range ids {
		c.expect(id, schema.StatusOK)
	}
	c.submit(schema.Request{})
}

func TestFullStoreRefusesUntilResultsExpire(t *testing.T) {
	t.Parallel()
	r, c := idle(t, "", "", func(o *dispatcher.Options) { o.MaxStoreBytes, o.Storage.ResultTTL = 4<<20, time.Second })
	large := schema.Request{Stdin: strings.Repeat("x", 1<<20)}
	accepted := 0
	_, err := c.Submit(t.Context(), large)
	for ; err == nil && accepted < 10; accepted++ {
		_, err = c.Submit(t.Context(), large)
	}
	r.refused(err, schema.CodeQueueFull)
	_, s := r.worker(Options{})
	r.eventually("every accepted job ran", func() bool { return s.runs.Load() == int64(accepted) })
	r.eventually("there is room again", func() bool { _, err := c.Run(t.Context(), large); return err == nil })
}

func TestIdempotencyKeyGivesOneExecution(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("a", "")+tenant("b", ""))
	_, s := r.worker(Options{}, queue.Pool{Tier: schema.TierProcess}, queue.Pool{Tier: schema.TierMicroVM})
	req := schema.Request{Stdin: "once", IdempotencyKey: "a key. with * and >"}
	var id atomic.Value
	var callers sync.WaitGroup
	doors := []caller{r.as("a"), r.through(r.dispatcher(), "a")}
	for _, c := range doors {
		// Until then the two may disagree on the default tier.
		r.eventually("both tiers are known", func() bool {
			fleet, err := c.Fleet(t.Context())
			return err == nil && len(fleet.Tiers) == 2
		})
	}
	for _, c := range doors {
		for range 8 {
			callers.Go(func() {
				result, err := c.Run(t.Context(), req)
				if other := id.Swap(result.ID); err != nil || result.Stdout != "once" || other != nil && other != result.ID {
					t.Errorf("got %+v and %v after %v", result, err, other)
				}
			})
		}
	}
	if callers.Wait(); s.runs.Load() != 1 {
		t.Errorf("there were %d runs", s.runs.Load())
	}
	for _, change := range []schema.Request{{Stdin: "other"}, {Stdin: "once", Tier: schema.TierProcess}} {
		change.IdempotencyKey = req.IdempotencyKey
		_, err := r.as("a").Run(t.Context(), change)
		r.refused(err, schema.CodeConflict)
	}
	if b := r.as("b"); b.expect(b.submit(req), schema.StatusOK).ID == id.Load() {
		t.Error("two tenants share a key")
	}
}

func TestKeyLastsAsLongAsItsResult(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", func(o *dispatcher.Options) { o.Storage.ResultTTL = time.Second })
	_, s := r.worker(Options{})
	c := r.as("")
	first, err := c.Run(t.Context(), schema.Request{IdempotencyKey: "k"})
	r.must(err)
	r.eventually("the result expires", func() bool { _, err = c.Result(t.Context(), first.ID); return err != nil })
	r.refused(err, schema.CodeNotFound)
	if _, err := c.Run(t.Context(), schema.Request{IdempotencyKey: "k", Stdin: "new"}); err != nil || s.runs.Load() != 2 {
		t.Errorf("after %d runs got %v", s.runs.Load(), err)
	}
}

func TestTenantCannotSeeOrCancelAnothersJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("a", "")+tenant("b", ""))
	r.worker(Options{})
	a, b := r.as("a"), r.as("b")
	finished, running := a.submit(schema.Request{IdempotencyKey: "k"}), a.hold("mine")
	a.expect(finished, schema.StatusOK)
	h := r.next()
	for _, id := range []string{finished, running, "*", "jp-" + strings.Repeat("0", 32), "a." + running} {
		_, err := b.Wait(t.Context(), id)
		r.refused(err, schema.CodeNotFound)
		_, err = b.Cancel(t.Context(), id)
		r.refused(err, schema.CodeNotFound)
	}
	close(h.release)
	a.expect(running, schema.StatusOK)
}
