package dispatcher

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func TestAWorkerThatLeftAtOnceHasStillServed(t *testing.T) {
	r := &roster{silence: time.Hour, entries: map[entryKey]entry{}, ended: map[schema.Tier]map[schema.Status]int64{}}
	c := newServed(nil, r, Options{})
	for _, step := range []struct {
		image            string
		leaving, becomes bool
	}{{"first", true, true}, {"second", true, false}, {"third", false, true}} {
		r.add(queue.Report{
			Instance: step.image, Tier: schema.TierProcess, Leaving: step.leaving,
			Status: schema.WorkerStatus{Pools: []schema.Pool{{Image: step.image}}},
		})
		want := queue.Served{Pool: queue.Pool{Tier: schema.TierProcess, Image: step.image}, Default: step.becomes}
		if got := c.missing(); !slices.Equal(got, []queue.Served{want}) {
			t.Fatalf("got %v, want %v", got, want)
		}
		c.addLocked(want)
	}
}

func TestOneTiersWorkersCannotRecordPoolsWithoutEnd(t *testing.T) {
	r := &roster{silence: time.Hour, entries: map[entryKey]entry{}, ended: map[schema.Tier]map[schema.Status]int64{}}
	pools := []schema.Pool{{Image: strings.Repeat("x", 5000)}}
	for i := range maxPools + 10 {
		pools = append(pools, schema.Pool{Image: strconv.Itoa(i)})
	}
	r.add(queue.Report{Instance: "a", Tier: schema.TierProcess, Status: schema.WorkerStatus{Pools: pools}})
	r.add(queue.Report{Instance: "b", Tier: schema.TierMicroVM, Status: schema.WorkerStatus{Pools: pools[1:2]}})
	if got := newServed(nil, r, Options{}).missing(); len(got) != maxPools+1 || slices.ContainsFunc(got, queue.Served.Oversized) {
		t.Errorf("%d pools would be recorded", len(got))
	}
}
