package queue

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

func TestAnIDsHomesFollowTheCounts(t *testing.T) {
	const id, day = "jk-0000000000000000000000000000000b", 24 * time.Hour
	ago := func(d time.Duration) time.Time { return time.Now().Add(-d) }
	for name, c := range map[string]struct {
		Partitioning
		home        int
		waits       bool
		all, recent []int
	}{
		"never partitioned": {nil, 0, false, []int{0}, []int{0}},
		"from the start":    {Partitioning{{Count: 4}}, 3, false, []int{3}, []int{3}},
		"about to move":     {Partitioning{{Count: 1}, {3, ago(-time.Hour)}}, 0, true, []int{2, 0}, []int{2, 0}},
		"about to stay":     {Partitioning{{Count: 4}, {8, ago(-time.Hour)}}, 3, false, []int{3}, []int{3}},
		"moved twice":       {Partitioning{{Count: 1}, {3, ago(40 * day)}, {6, ago(day)}}, 5, false, []int{5, 2, 0}, []int{5, 2}},
	} {
		home, changesIn := c.Home(id)
		if all, recent := c.Homes(id), c.RecentHomes(id, day); home != c.home || changesIn > 0 != c.waits || !slices.Equal(all, c.all) || !slices.Equal(recent, c.recent) {
			t.Errorf("%s: the home is %d for %s, among %v and lately %v", name, home, changesIn, all, recent)
		}
		if homes := c.Homes("cp" + id[2:]); !slices.Equal(homes, []int{0}) {
			t.Errorf("%s: a cell is sought in %v", name, homes)
		}
	}
}

func TestGrowingATierStopsKeysFromGoingToTheirOldPartition(t *testing.T) {
	r, tier := newSnapshotRig(t, 1, 1<<30), schema.TierProcess
	q, storage := r.dispatcher, r.storage
	for _, step := range []struct {
		count int
		grown bool
	}{{1, false}, {2, true}, {2, false}, {3, false}, {1, false}} { // The third must wait until the second is in force.
		storage.Partitions = step.count
		if grown, err := q.Streams.Grow(t.Context(), tier, storage); grown != step.grown || err != nil {
			t.Fatalf("growing to %d gave %t and %v", step.count, grown, err)
		}
	}
	r.check(q.Streams.PrepareTier(t.Context(), tier, r.storage))
	partitioning, err := r.connect(workerUser(tier)).Streams.Partitioning(t.Context(), tier)
	if err != nil || partitioning.Count() != 2 {
		t.Fatalf("a worker reads %v and %v", partitioning, err)
	}
	request, _ := Encode(schema.Request{})
	for _, job := range keyedJobs(0, 8) {
		moves := len(partitioning.Homes(job.ID)) > 1
		if err := q.Jobs.Enqueue(t.Context(), job, request); errors.Is(err, errRepartitioned) != moves || !moves && err != nil {
			t.Errorf("a job that moves (%t) got %v", moves, err)
		}
	}
}
