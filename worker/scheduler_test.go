//go:build linux

package worker

import (
	"slices"
	"sync"
	"testing"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func TestBacklogDoesNotStarveAnotherTenant(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("big", "")+tenant("small", ""))
	w, _ := r.worker(Options{Slots: 1})
	withoutSpares(w)
	big := r.as("big")
	for range 2000 {
		big.hold("big")
	}
	active := r.next()
	small := r.as("small").hold("small")
	r.eventually("the worker knows both lanes", func() bool {
		w.scheduler.mu.Lock()
		defer w.scheduler.mu.Unlock()
		return len(w.scheduler.lanes) == 2
	})
	for ahead := 0; active.name != "small"; ahead++ {
		if ahead > 5 {
			t.Fatal("the small tenant's job is not getting a turn")
		}
		close(active.release)
		active = r.next()
		if active.name == "big" {
			r.awaitGivenBack(w, "small", small)
			r.eventually("the worker has let go of it", func() bool { return inStage(waiting, w) == 0 })
		}
	}
}

func TestMaxRunningHoldsAcrossWorkersAndTiers(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("capped", "max_running = 2")+tenant("free", ""))
	tiers := []schema.Tier{schema.TierProcess, schema.TierMicroVM}
	var workers []*Worker
	for _, tier := range slices.Concat(tiers, tiers) {
		w, _ := r.worker(Options{Slots: 4}, queue.Pool{Tier: tier})
		workers = append(workers, w)
	}
	capped := r.as("capped")
	var ids []string
	for i := range 6 {
		ids = append(ids, capped.submit(schema.Request{Code: "hold", Tier: tiers[i%2]}))
	}
	active := []*held{r.next(), r.next()}
	// Each of the two lanes lets out two jobs.
	r.eventually("two jobs wait for a seat", func() bool { return inStage(awaitingSeat, workers...) == 2 })
	r.noneStarted()
	free := r.as("free")
	free.expect(free.submit(schema.Request{}), schema.StatusOK)
	for i := range 4 {
		close(active[i].release)
		active = append(active, r.next())
		r.noneStarted()
	}
	close(active[4].release)
	close(active[5].release)
	for _, id := range ids {
		if result := capped.expect(id, schema.StatusOK); result.Attempt != 1 {
			t.Errorf("waiting for a seat counted as an attempt: %d", result.Attempt)
		}
	}
}

func TestWorkerAdmitsByMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	w, _ := r.worker(Options{Slots: 8, MemoryMB: 1000})
	c := r.as("")
	c.submit(schema.Request{Code: "hold", Limits: schema.Limits{MemoryMB: 300}})
	large := c.submit(schema.Request{Code: "hold", Limits: schema.Limits{MemoryMB: 4000}})
	small := r.next()
	r.awaitGivenBack(w, "default", large)
	r.noneStarted()
	if status := c.status(large); status != schema.StatusQueued {
		t.Errorf("a job that waits for memory is %s", status)
	}
	close(small.release)
	close(r.next().release)
	if result := c.expect(large, schema.StatusOK); result.Attempt != 1 {
		t.Errorf("being given back counted as an attempt: %d", result.Attempt)
	}
}

func TestDefaultSlotsHoldBusyJobsToTheProcessorsButNotSleepers(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	_, s := r.worker(Options{})
	c := r.as("")
	all, awake := capacity(0)
	for range all / 2 {
		c.submit(schema.Request{Code: "hold", Env: map[string]string{"asleep": "1"}})
		r.next()
	}
	for range awake + 1 {
		c.hold("busy")
	}
	for range awake {
		r.next()
	}
	// A job is judged by two samples, and a third round shows that this was acted on.
	enough := s.samples.Load() + 4*int64(awake)
	r.eventually("the busy jobs were sampled", func() bool { return s.samples.Load() >= enough })
	r.noneStarted()
}

func TestBusyWorkerGivesAJobToAnIdleOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("a", "")+tenant("b", ""))
	busy, _ := r.worker(Options{Slots: 1, Name: "busy"})
	withoutSpares(busy)
	a, b := r.as("a"), r.as("b")
	b.expect(b.submit(schema.Request{}), schema.StatusOK) // From now on a pull waits on b's lane.
	a.hold("long")
	r.next()
	id := b.submit(schema.Request{})
	r.worker(Options{Slots: 1, Name: "idle"})
	if result := b.expect(id, schema.StatusOK); result.Worker != "idle" || result.Attempt != 1 {
		t.Errorf("got attempt %d on %s", result.Attempt, result.Worker)
	}
}

func TestImagesReachOnlyWorkersThatHaveThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	const odd = "registry.example/team/py:3.12"
	r.worker(Options{Name: "both"}, queue.Pool{Tier: schema.TierProcess, Image: "base"}, queue.Pool{Tier: schema.TierProcess, Image: odd})
	c := r.as("")
	if result := c.expect(c.submit(schema.Request{}), schema.StatusOK); result.Isolation != "base" {
		t.Errorf("the default image is %q", result.Isolation)
	}
	r.worker(Options{Name: "base"}, queue.Pool{Tier: schema.TierProcess, Image: "base"})
	for range 8 {
		if result := c.expect(c.submit(schema.Request{Image: odd}), schema.StatusOK); result.Worker != "both" || result.Isolation != odd {
			t.Errorf("ran on %s with %q", result.Worker, result.Isolation)
		}
	}
	for field, req := range map[string]schema.Request{"image": {Image: "other"}, "tier": {Tier: schema.TierMicroVM}} {
		_, err := c.Run(t.Context(), req)
		if refusal := r.refused(err, schema.CodeUnavailable); refusal.Field != field {
			t.Errorf("blamed %q, want %q", refusal.Field, field)
		}
	}
}

func TestBurstRunsEachJobOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("a", "")+tenant("b", "max_running = 3"))
	_, first := r.worker(Options{Slots: 2})
	_, second := r.worker(Options{Slots: 2})
	var callers sync.WaitGroup
	for i := range 64 {
		c := r.as([]string{"a", "b"}[i%2])
		callers.Go(func() {
			for j := range 8 {
				want := string(rune('a'+j)) + string(rune('0'+i))
				result, err := c.Run(t.Context(), schema.Request{Stdin: want, Retry: new(j%2 == 0)})
				if err != nil || result.Stdout != want || result.Attempt != 1 {
					t.Errorf("got %+v and %v", result, err)
				}
			}
		})
	}
	callers.Wait()
	if runs := first.runs.Load() + second.runs.Load(); runs != 64*8 {
		t.Errorf("there were %d runs", runs)
	}
}
