package snapshottest

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// Noise returns bytes that do not compress, the same for the same seed.
func Noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// Conform holds a back end to its contract. The two are views of one store whose
// process tier is empty, as two processes have them.
func Conform(t *testing.T, one, other snapshot.Backend) {
	t.Run("objects", func(t *testing.T) { conformObjects(t, one, other) })
	t.Run("snapshots", func(t *testing.T) { conformSnapshots(t, one, other) })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func conformObjects(t *testing.T, one, other snapshot.Backend) {
	ctx, scope := t.Context(), snapshot.Scope{Tenant: "acme", Tier: schema.TierProcess}
	key := snapshot.Key{Scope: scope, Kind: snapshot.Manifests, Name: "a"}
	neighbours := []snapshot.Key{
		{Scope: scope, Kind: snapshot.Manifests, Name: "a-2"}, {Scope: scope, Kind: snapshot.Chunks, Name: "a"},
		{Scope: snapshot.Scope{Tenant: "acme-2", Tier: scope.Tier}, Kind: snapshot.Manifests, Name: "a"},
	}
	for _, k := range neighbours {
		check(t, one.Put(ctx, k, []byte("neighbour")))
	}
	for i, size := range []int{1, snapshot.MaxObject, 32 << 10, 32<<10 + 1, 1 << 20} {
		want := Noise(byte(i), size)
		check(t, one.Put(ctx, key, want))
		if got, err := other.Get(ctx, key); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("an object of %d bytes came back as %d: %v", size, len(got), err)
		}
		if info, err := other.Stat(ctx, key); err != nil || info.Size != int64(size) || time.Since(info.Written).Abs() > time.Minute {
			t.Fatalf("an object of %d bytes is described as %+v: %v", size, info, err)
		}
	}
	var rivals errgroup.Group
	same := Noise(9, 1<<20)
	for _, backend := range slices.Repeat([]snapshot.Backend{one, other}, 3) {
		rivals.Go(func() error { return backend.Put(ctx, key, same) })
	}
	check(t, rivals.Wait())
	if got, err := other.Get(ctx, key); err != nil || !bytes.Equal(got, same) {
		t.Fatalf("an object that several wrote at once came back as %d bytes: %v", len(got), err)
	}
	if keys, err := other.List(ctx, scope, snapshot.Manifests); err != nil || len(keys) != 2 || !slices.Contains(keys, key) {
		t.Fatalf("the manifests are %v: %v", keys, err)
	}
	check(t, errors.Join(one.Delete(ctx, key), one.Delete(ctx, key)))
	_, getErr := other.Get(ctx, key)
	if _, err := other.Stat(ctx, key); !errors.Is(err, snapshot.ErrNotFound) || !errors.Is(getErr, snapshot.ErrNotFound) {
		t.Fatalf("a deleted object gave %v and %v", getErr, err)
	}
	keys, err := other.List(ctx, snapshot.Scope{Tier: scope.Tier}, "")
	if err != nil || len(keys) != len(neighbours) {
		t.Fatalf("the tier has %v: %v", keys, err)
	}
	for _, k := range neighbours {
		check(t, other.Delete(ctx, k))
	}
}

func conformSnapshots(t *testing.T, one, other snapshot.Backend) {
	ctx, scope := t.Context(), snapshot.Scope{Tenant: "acme", Tier: schema.TierProcess}
	data := slices.Concat(Noise(1, 3<<20), make([]byte, 2<<20), Noise(2, 1000))
	// Each has a Store of its own, so only the back end can tell the second what is there.
	for i, most := range []int64{3<<20 + 4096, 1<<20 + 4096} {
		data[0] = byte(i)
		w := On(t, one).Begin(scope)
		check(t, w.Put(ctx, "disk", bytes.NewReader(data)))
		if _, stored, err := w.Commit(ctx, snapshot.Manifest{ID: strconv.Itoa(i)}); err != nil || stored > most || stored < most-4096 {
			t.Fatalf("snapshot %d stored %d bytes, want nearly %d: %v", i, stored, most, err)
		}
	}
	store := On(t, other)
	check(t, store.Delete(ctx, scope, "0"))
	if done, err := store.Collect(ctx, scope.Tier, 0); err != nil || done.Chunks != 2 {
		t.Fatalf("collected %+v, want the changed chunk and the table: %v", done, err)
	}
	snap, err := store.Get(ctx, scope, "1")
	check(t, err)
	r, err := snap.Open(ctx, "disk")
	check(t, err)
	defer r.Close()
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("the part came back as %d bytes that differ: %v", len(got), err)
	}
	check(t, store.Delete(ctx, scope, "1"))
	done, err := store.Collect(ctx, scope.Tier, 0)
	check(t, err)
	if keys, err := one.List(ctx, snapshot.Scope{Tier: scope.Tier}, ""); err != nil || len(keys) > 0 || done.Left > 0 {
		t.Fatalf("after %+v the store still has %v: %v", done, keys, err)
	}
}
