package snapshot_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
)

func TestASnapshotMovesBetweenStoresThatShareNoFiles(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	here, there := snapshottest.Open(t, dir), snapshottest.Open(t, dir)
	data := slices.Concat(noise(1, mib), make([]byte, 3*mib), noise(1, mib), noise(2, 100))
	first := here.Begin(acme)
	check(first.Put(ctx, "data", bytes.NewReader(data)))
	if stored := must(commit(ctx, first, "a")); stored < mib || stored > mib+4096 {
		t.Errorf("stored %d bytes, want one MiB and a little", stored)
	}
	for _, s := range []*snapshot.Store{here, there} {
		expect(t, s, acme, "a", data)
		path, release, err := must(s.Get(ctx, acme, "a")).File(ctx, "data")
		if err != nil || !bytes.Equal(must(os.ReadFile(path)), data) {
			t.Fatalf("the file differs: %v", err)
		}
		release()
	}
	w := there.Begin(acme)
	part := w.Part("data")
	for _, chunk := range must(there.Get(ctx, acme, "a")).Chunks("data") {
		if !must(part.Reuse(ctx, chunk)) {
			t.Fatalf("could not reuse %v", chunk)
		}
	}
	must(part.Add(ctx, []byte("more")))
	if _, stored, err := w.Commit(ctx, snapshot.Manifest{ID: "b"}); err != nil || stored > 1024 {
		t.Fatalf("the second snapshot stored %d bytes: %v", stored, err)
	}
	check(here.Delete(ctx, acme, "a"))
	must(here.Collect(ctx, acme.Tier, 0))
	expect(t, snapshottest.Open(t, dir), acme, "b", append(data, "more"...))
}

func TestACopyOnOneTierSharesItsChunksAndOutlivesTheOriginal(t *testing.T) {
	ctx, s := t.Context(), newBackend().store()
	data := slices.Concat(pieces(1), make([]byte, piece), pieces(2))
	w := write(ctx, s.Begin(acme), data)
	check(w.Put(ctx, "memory", bytes.NewReader(pieces(3))))
	must(commit(ctx, w, "a"))
	copied := must(s.Copy(ctx, acme, "a", acme.Tier, 0, func(m *snapshot.Manifest) { m.ID, m.Parts = "b", m.Parts[:1] }))
	if copied.StoredBytes >= piece {
		t.Errorf("the copy stored %d bytes, want only its table", copied.StoredBytes)
	}
	check(s.Delete(ctx, acme, "a"))
	must(s.Collect(ctx, acme.Tier, 0))
	expect(t, s, acme, "b", data)
	fails(must(s.Get(ctx, acme, "b")).Open(ctx, "memory"))(t, snapshot.ErrNotFound)
}
