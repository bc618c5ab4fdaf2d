package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

func TestLanesAreListedWhileOneHasNoLeader(t *testing.T) {
	hosttest.Long(t)
	r, tier := newSnapshotRig(t, 3, 64<<20), schema.TierProcess
	lanes, frail := r.dispatcher.Lanes, Lane{Pool: Pool{Tier: tier}, Tenant: "frail"}
	r.check(lanes.Open(t.Context(), Lane{Pool: Pool{Tier: tier}, Tenant: "sound"}, 0))
	// With two copies, the loss of its leader leaves it electing for good.
	_, err := r.dispatcher.Streams.store.js.CreateConsumer(t.Context(), firstPartition(tier).jobs(), jetstream.ConsumerConfig{
		Durable: frail.consumer(), FilterSubject: frail.subject("*"), Replicas: 2, Metadata: map[string]string{"sandfleet.tenant": frail.Tenant},
	})
	r.check(err)
	listsBoth := func() {
		t.Helper()
		for began := time.Now(); ; {
			listed, err := lanes.List(t.Context(), tier)
			if len(listed) == 2 {
				return
			} else if time.Since(began) > 30*time.Second {
				t.Fatalf("got %v and %v", listed, err)
			}
		}
	}
	listsBoth()
	r.stop(slices.IndexFunc(r.servers, func(s *server.Server) bool {
		return s.JetStreamIsConsumerLeader(server.DEFAULT_GLOBAL_ACCOUNT, firstPartition(tier).jobs(), frail.consumer())
	}))
	listsBoth()
}
