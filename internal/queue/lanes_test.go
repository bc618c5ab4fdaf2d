package queue

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

func TestAStreamOfFormat1TakesOverAThousandLanes(t *testing.T) {
	r := newSnapshotRig(t, 1, 1<<30)
	q, tier := r.dispatcher, schema.TierContainer
	_, err := q.Streams.store.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: firstPartition(tier).jobs(), Subjects: []string{subject("jobs", tier, ">")}})
	r.check(err)
	r.check(q.Streams.PrepareTier(t.Context(), tier, r.storage))
	for n := range 1001 {
		r.check(q.Lanes.Open(t.Context(), Lane{Pool: Pool{tier, AnyImage}, Tenant: fmt.Sprint("t", n)}, 0))
	}
	r.check(q.Lanes.Close(t.Context(), Lane{Pool: Pool{tier, AnyImage}, Tenant: "t0"}))
	if lanes, err := q.Lanes.List(t.Context(), tier); err != nil || len(lanes) != 1000 || lanes[0].Image != AnyImage {
		t.Errorf("there are %d lanes, with error %v", len(lanes), err)
	}
}
