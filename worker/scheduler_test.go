//go:build linux

package worker

import (
	"sync"
	"testing"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func TestBacklogDoesNotStarveAnotherTenant(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("big", "")+tenant("small", ""))
	r.worker(Options{Slots: 1})
	big := r.as("big")
	for range 2000 {
		big.hold("big")
	}
	running := r.next()
	r.as("small").hold("small")
	for ahead := 0; running.name != "small"; ahead++ {
		if ahead > 5 {
			t.Fatal("the small tenant's job is not getting a turn")
		}
		close(running.release)
		running = r.next()
		if running.name == "big" {
			r.none() // This leaves time for the other job to arrive, and even to be given back.
		}
	}
}

func TestMaxRunningHoldsAcrossWorkersAndTiers(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("capped", "max_running = 2")+tenant("free", ""))
	tiers := []schema.Tier{schema.TierProcess, schema.TierMicroVM}
	for _, tier := range tiers {
		r.worker(Options{Slots: 4}, queue.Pool{Tier: tier})
		r.worker(Options{Slots: 4}, queue.Pool{Tier: tier})
	}
	capped := r.as("capped")
	var ids []string
	for i := range 6 {
		ids = append(ids, capped.submit(schema.Request{Code: "hold", Tier: tiers[i%2]}))
	}
	running := []*held{r.next(), r.next()}
	r.none()
	free := r.as("free")
	free.expect(free.submit(schema.Request{}), schema.StatusOK)
	for i := range 4 {
		close(running[i].release)
		running = append(running, r.next())
	}
	r.none()
	close(running[4].release)
	close(running[5].release)
	for _, id := range ids {
		if result := capped.expect(id, schema.StatusOK); result.Attempt != 1 {
			t.Errorf("waiting for a seat counted as an attempt: %d", result.Attempt)
		}
	}
}

func TestWorkerAdmitsByMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.worker(Options{Slots: 8, MemoryMB: 1000})
	c := r.as("")
	c.submit(schema.Request{Code: "hold", Limits: schema.Limits{MemoryMB: 300}})
	large := c.submit(schema.Request{Code: "hold", Limits: schema.Limits{MemoryMB: 4000}})
	small := r.next()
	r.none()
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
	r.worker(Options{})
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
	r.none()
}

func TestBusyWorkerGivesAJobToAnIdleOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("a", "")+tenant("b", ""))
	r.worker(Options{Slots: 1, Name: "busy"})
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
