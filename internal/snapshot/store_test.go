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
	if stored := must(save(ctx, here, acme, "a", data)); stored < mib || stored > mib+4096 {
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
