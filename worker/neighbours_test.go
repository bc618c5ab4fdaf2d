//go:build linux

package worker

import (
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// withoutSpares is for a test that holds a slot, and has another tenant wait for it.
func withoutSpares(w *Worker) {
	w.scheduler.mu.Lock()
	defer w.scheduler.mu.Unlock()
	w.scheduler.spares.after = time.Hour
}

func TestLongJobsOnEverySlotHoldBackNoOtherTenant(t *testing.T) {
	t.Parallel()
	for name, slots := range map[string]int{"Exact": 2, "Default": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, tenant("a", "")+tenant("b", ""))
			r.worker(Options{Slots: slots, MemoryMB: 1 << 16})
			a, b := r.as("a"), r.as("b")
			_, awake := capacity(slots)
			for range awake + 3 {
				a.hold("a")
			}
			for range awake {
				r.next()
			}
			for range 3 {
				b.expect(b.submit(schema.Request{}), schema.StatusOK)
			}
			tooLarge := b.submit(schema.Request{Limits: schema.Limits{MemoryMB: 1 << 16}, QueueTimeoutMS: 500})
			b.expect(tooLarge, schema.StatusExpired)
			b.expect(b.submit(schema.Request{}), schema.StatusOK)
			r.noneStarted() // Spare slots are not for the tenant that has the rest.
		})
	}
}

func TestJobHeldBackByMaxRunningSaysSo(t *testing.T) {
	t.Parallel()
	for name, takeSeat := range map[string]func(*rig, caller){
		"ByAJob": func(r *rig, c caller) {
			c.hold("first")
			r.next()
		},
		"ByASession": func(r *rig, c caller) {
			_, err := c.CreateSession(r.Context(), schema.SessionRequest{})
			r.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, tenant("capped", "max_running = 1"))
			r.worker(Options{Slots: 4})
			c := r.as("capped")
			takeSeat(r, c)
			// Behind a session the first reaches the worker, and the second stays in the queue.
			for _, id := range []string{c.submit(schema.Request{QueueTimeoutMS: 1000}), c.submit(schema.Request{QueueTimeoutMS: 200})} {
				if reason := c.expect(id, schema.StatusExpired).Reason; !strings.Contains(reason, "max_running of 1") {
					t.Errorf("the reason is %q", reason)
				}
			}
		})
	}
}

func TestSessionThatCanNeverFitIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.worker(Options{Name: "small", MemoryMB: 256})
	c := r.as("")
	create := func(tier schema.Tier, memoryMB int64) (schema.Session, error) {
		s, err := c.CreateSession(t.Context(), schema.SessionRequest{Tier: tier, Limits: schema.Limits{MemoryMB: memoryMB}})
		if err != nil {
			return schema.Session{}, err
		}
		defer func() { r.must(s.Delete(t.Context())) }()
		return s.Info(t.Context())
	}
	expectRefused := func(tier schema.Tier, memoryMB int64, most string) {
		t.Helper()
		_, err := create(tier, memoryMB)
		if refusal := r.refused(err, schema.CodeInvalidRequest); refusal.Field != "limits.memory_mb" || !strings.Contains(refusal.Message, "more than "+most) {
			t.Errorf("got %+v", refusal)
		}
	}
	_, err := create(schema.TierProcess, 0)
	r.must(err)
	expectRefused(schema.TierProcess, 513, "512")

	r.worker(Options{Name: "large", MemoryMB: 4096}, queue.Pool{Tier: schema.TierProcess}, queue.Pool{Tier: schema.TierMicroVM})
	r.eventually("the large worker takes what the small one cannot", func() bool {
		info, err := create(schema.TierProcess, 4096)
		return err == nil && info.Worker == "large"
	})
	expectRefused(schema.TierProcess, 100_000, "4096")
	expectRefused(schema.TierMicroVM, 4096, "3072")
	c.expect(c.submit(schema.Request{Tier: schema.TierProcess, Limits: schema.Limits{MemoryMB: 100_000}}), schema.StatusOK)
}
