package dispatcher

import (
	"slices"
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
