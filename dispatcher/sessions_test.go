package dispatcher

import (
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/natsd"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// alone returns a dispatcher that has NATS, and no worker.
func alone(t *testing.T) *Dispatcher {
	log, policy := hclog.NewNullLogger(), &config.File{Absent: true}
	bus, err := natsd.Start(natsd.Options{Dir: t.TempDir(), Throwaway: true, Policy: policy, Log: log})
	check(t, err)
	t.Cleanup(bus.Close)
	d, err := Start(Options{NATS: bus.Local(), Policy: policy, Listen: "127.0.0.1:0", Log: log, Audit: log})
	check(t, err)
	t.Cleanup(func() { d.Stop(t.Context()) })
	return d
}

func TestAnotherTierCannotReportAWorkerGone(t *testing.T) {
	r := alone(t).roster
	r.add(queue.Report{Instance: "strong", Tier: schema.TierMicroVM})
	r.add(queue.Report{Instance: "strong", Tier: schema.TierProcess, Leaving: true})
	if r.gone("strong", schema.TierMicroVM) || !r.gone("strong", schema.TierProcess) {
		t.Error("a report counted on another tier, or not on its own")
	}
}

func TestASessionIsNotMovedUnaskedToAnotherDigestOfTheCatalogues(t *testing.T) {
	p := placement{target: target{pin: queue.Pin{Digest: "new"}}, from: queue.Saved{ImageDigest: "old"}}
	if p.keepsImage(entry{}) {
		t.Error("another digest counts as its image")
	}
	if p.from.ImageDigest = "new"; !p.keepsImage(entry{}) {
		t.Error("its own digest does not")
	}
}

func TestSessionGoesToAWorkingWorkerWithItsImage(t *testing.T) {
	d := alone(t)
	p := placement{target: target{pool: queue.Pool{Tier: schema.TierMicroVM, Image: "base"}}, from: queue.Saved{ID: "s", ImageDigest: "old"}}
	report := func(digest, problem string, sessions int) {
		d.roster.add(queue.Report{
			Instance: digest, Tier: p.pool.Tier, Format: queue.LatestFormat, Digests: map[string]string{"base": digest}, Memory: map[string]string{"base": ""},
			Status: schema.WorkerStatus{Name: digest, Sessions: sessions, Pools: []schema.Pool{{Tier: p.pool.Tier, Image: "base", Problem: problem}}},
		})
	}
	report("new", "", 0)
	for problem, want := range map[string]string{"": "old", "it is broken": "new"} {
		report("old", problem, 100)
		if got := d.hosts(p)[0].Instance; got != want {
			t.Errorf("with the problem %q it goes to %s", problem, got)
		}
	}
}

func TestForkKeepsItsSnapshotWhenItsParentIsDeleted(t *testing.T) {
	d, ctx := alone(t), t.Context()
	ref := queue.NewSession(schema.TierProcess, "acme", queue.NewInstance(), queue.Format3)
	check(t, d.queue.Streams.PrepareTier(ctx, ref.Tier, d.o.Storage))
	_, _, err := d.queue.Sessions.Write(ctx, queue.SessionRecord{Ref: ref}.End())
	check(t, err)
	for _, ttl := range []time.Duration{forkTTL, 0} {
		var m snapshot.Manifest
		saved.Name(&m, ref, relay.Saving{Private: true, TTL: ttl})
		_, _, err := d.snapshots.Begin(saved.Scope(ref)).Commit(ctx, m)
		check(t, err)
	}
	check(t, (&collector{d: d}).deleteStrays(ctx, ref.Tier, map[string]time.Time{}))
	if left, err := d.snapshots.List(ctx, saved.Scope(ref)); err != nil || len(left) != 1 || left[0].ExpiresAt.IsZero() {
		t.Errorf("the store has %+v, with error %v", left, err)
	}
}
