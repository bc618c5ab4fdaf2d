package snapshot_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// quota has room for four chunks, and for the tables and manifests of a few snapshots.
const quota = 4*piece + 3*kib

func saveWithin(ctx context.Context, s *snapshot.Store, scope snapshot.Scope, id string, data []byte) (int64, error) {
	w := s.Begin(scope)
	w.SetQuota(quota)
	return commit(ctx, write(ctx, w, data), id)
}

func TestAQuotaCountsEachChunkOnceAndFreesOnDeletion(t *testing.T) {
	ctx, b := t.Context(), newBackend()
	here, there := b.store(), b.store()
	must(saveWithin(ctx, here, acme, "a", pieces(1, 2, 3)))
	must(saveWithin(ctx, there, acme, "b", pieces(1, 2, 4, 4)))
	var stored int64
	for _, key := range must(b.List(ctx, snapshot.Scope{Tier: acme.Tier}, "")) {
		stored += must(b.Stat(ctx, key)).Size
	}
	if usage := must(here.Usage(ctx, acme)); usage != (snapshot.Usage{Snapshots: 2, Bytes: stored}) {
		t.Errorf("the usage is %+v, and the bucket has %d bytes", usage, stored)
	}

	fails(saveWithin(ctx, there, acme, "c", pieces(5)))(t, snapshot.ErrQuota)
	fails(b.Stat(ctx, chunkKey(pieces(5))))(t, snapshot.ErrNotFound)
	expect(t, there, acme, "a", pieces(1, 2, 3))
	must(saveWithin(ctx, there, snapshot.Scope{Tenant: "other", Tier: acme.Tier}, "c", pieces(5)))

	check(here.Delete(ctx, acme, "a"))
	must(saveWithin(ctx, there, acme, "c", pieces(5)))
	// Chunk 3 is still in the bucket, as garbage. Taking it up again costs as much as a new one.
	fails(saveWithin(ctx, there, acme, "d", pieces(3)))(t, snapshot.ErrQuota)
}

func TestOneWorkersWritesTogetherKeepToAQuota(t *testing.T) {
	ctx, s := t.Context(), newBackend().store()
	var writes sync.WaitGroup
	for i := range byte(8) {
		writes.Go(func() {
			if _, err := saveWithin(ctx, s, acme, strconv.Itoa(int(i)), pieces(2*i, 2*i+1)); err != nil && !errors.Is(err, snapshot.ErrQuota) {
				t.Error(err)
			}
		})
	}
	writes.Wait()
	if usage := must(s.Usage(ctx, acme)); usage.Bytes > quota || usage.Snapshots == 0 {
		t.Errorf("the usage is %+v, under a quota of %d", usage, quota)
	}
}

func TestAQuotaSpansTiers(t *testing.T) {
	ctx, s := t.Context(), newBackend().store()
	must(save(ctx, s, acme, "two", pieces(1, 2)))
	copyTo := func(tier schema.Tier) (snapshot.Manifest, error) {
		return s.Copy(ctx, acme, "two", tier, must(s.QuotaOn(ctx, snapshot.Scope{Tenant: acme.Tenant, Tier: tier}, quota)))
	}
	must(copyTo(schema.TierContainer))
	fails(copyTo(schema.TierMicroVM))(t, snapshot.ErrQuota)
	if left := must(s.QuotaOn(ctx, acme, piece)); left != 1 {
		t.Errorf("a quota that other tiers have used up leaves %d bytes, and 0 would mean no quota", left)
	}
}

// countingGets counts the reads of a back end.
type countingGets struct {
	snapshot.Backend
	gets atomic.Int64
}

func (c *countingGets) Get(ctx context.Context, key snapshot.Key) ([]byte, error) {
	c.gets.Add(1)
	return c.Backend.Get(ctx, key)
}

func TestOtherTiersAreMeasuredAgainOnlyWhenTheyChange(t *testing.T) {
	ctx, b := t.Context(), newBackend()
	counted := &countingGets{Backend: b}
	s := must(snapshot.New(counted, snapshot.Options{}))
	left := func() int64 {
		return must(s.QuotaOn(ctx, snapshot.Scope{Tenant: acme.Tenant, Tier: schema.TierMicroVM}, quota))
	}
	must(save(ctx, b.store(), acme, "a", pieces(1)))
	first, gets := left(), counted.gets.Load()
	if left() != first || counted.gets.Load() != gets {
		t.Error("an unchanged tier was read again")
	}
	if must(save(ctx, b.store(), acme, "b", pieces(2))); left() >= first {
		t.Error("a new snapshot was not counted")
	}
}
