//go:build linux

package worker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/dispatcher"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func partitions(count int) func(*dispatcher.Options) {
	return func(o *dispatcher.Options) { o.Storage.Partitions = count }
}

func (r *rig) jetStream() jetstream.JetStream {
	nc, err := r.nats.Local().Dial("test", hclog.NewNullLogger())
	r.must(err)
	r.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	r.must(err)
	return js
}

func TestJobsAndKeysOutlastTheGrowthOfTheirTier(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	w, _ := r.worker(Options{})
	c, ids := r.as(""), map[int]string{}
	keyed := func(i int) schema.Request {
		return schema.Request{IdempotencyKey: fmt.Sprint(i), Stdin: strings.Repeat(fmt.Sprint(i), 1+i%10/9*300_000)}
	}
	for i := range 10 {
		ids[i] = c.expect(c.submit(keyed(i)), schema.StatusOK).ID
	}
	r.must(w.Stop(t.Context()))
	for i := 10; i < 20; i++ {
		ids[i] = c.submit(keyed(i))
	}
	unkeyed := c.submit(schema.Request{})

	// This is what Grow leaves, less the wait.
	js := r.jetStream()
	first, err := js.Stream(t.Context(), "SANDFLEET_JOBS_process")
	r.must(err)
	config := first.CachedInfo().Config
	config.Metadata["sandfleet.partitions"] = fmt.Sprintf(`[{"count":1},{"count":3,"from":%q}]`, time.Now().UTC().Format(time.RFC3339))
	_, err = js.UpdateStream(t.Context(), config)
	r.must(err)

	c = r.through(r.dispatcher(), "")
	for i := range 60 {
		if id := c.submit(keyed(i)); i < 20 && id != ids[i] {
			t.Errorf("key %d now has the id %s", i, id)
		} else {
			ids[i] = id
		}
	}
	changed := keyed(3)
	changed.Stdin = "other"
	_, err = c.Submit(t.Context(), changed)
	r.refused(err, schema.CodeConflict)
	_, s := r.worker(Options{})
	for i, id := range ids {
		if result := c.expect(id, schema.StatusOK); result.Stdout != keyed(i).Stdin {
			t.Errorf("job %d printed %.20q", i, result.Stdout)
		}
	}
	if c.expect(unkeyed, schema.StatusOK); s.runs.Load() != 51 {
		t.Errorf("%d jobs ran, of the 51 that had not", s.runs.Load())
	}
	for _, name := range []string{"SANDFLEET_RESULTS-1_process", "SANDFLEET_RESULTS-2_process"} {
		if stream, err := js.Stream(t.Context(), name); err != nil || stream.CachedInfo().State.Msgs == 0 {
			t.Errorf("%s is unused: %v", name, err)
		}
	}
}

func TestQuotasHoldAcrossPartitions(t *testing.T) {
	t.Parallel()
	r, c := idle(t, tenant("a", "max_running = 2\nmax_queued = 12"), "a", partitions(4))
	var ids []string
	for i := range 12 {
		ids = append(ids, c.submit(schema.Request{Code: "hold", IdempotencyKey: fmt.Sprint(i)}))
	}
	_, err := c.Submit(t.Context(), schema.Request{})
	r.refused(err, schema.CodeQueueFull)
	_, err = c.Cancel(t.Context(), ids[11])
	r.must(err)
	w, _ := r.worker(Options{Slots: 8})
	active := []*held{r.next(), r.next()}
	r.eventually("other partitions' jobs wait for a seat", func() bool { return inStage(awaitingSeat, w) >= 2 })
	for i := range 11 {
		r.noneStarted()
		if close(active[i].release); len(active) < 11 {
			active = append(active, r.next())
		}
	}
	for _, id := range ids[:11] {
		c.expect(id, schema.StatusOK)
	}
	c.expect(ids[11], schema.StatusCanceled)
}

func TestFreeSlotsAreDealtByTenantAndNotByLane(t *testing.T) {
	t.Parallel()
	s := newScheduler(Options{Slots: 10, MemoryMB: 1000}, nil)
	waiting := func(tenant string, jobs int, memoryMB int64) *lane {
		return &lane{Lane: queue.Lane{Tenant: tenant}, backlog: jobs, lastMB: memoryMB, lastCPUs: 1}
	}
	for name, c := range map[string]struct {
		lanes []*lane
		want  []int
	}{
		"two lanes against one": {[]*lane{waiting("a", 50, 1), waiting("a", 50, 1), waiting("b", 50, 1)}, []int{3, 2, 5}},
		"a short backlog":       {[]*lane{waiting("a", 2, 1), waiting("b", 50, 1)}, []int{2, 8}},
		"large jobs":            {[]*lane{waiting("a", 50, 300)}, []int{3}},
	} {
		dealt := s.deal(10, append([]*lane{}, c.lanes...))
		for i, l := range c.lanes {
			if dealt[l] != c.want[i] {
				t.Errorf("%s: lane %d got %d slots", name, i, dealt[l])
			}
		}
	}
}
