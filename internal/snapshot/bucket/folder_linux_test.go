package bucket_test

import (
	"bytes"
	"errors"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
)

func TestADiskThatIsFullToTheLastBlockCanBeEmptied(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"); err != nil {
		t.Skipf("a small disk takes the right to mount: %v", err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	b := open(t, "file://"+dir)
	store := snapshottest.On(t, b)
	save := func(id string, seed byte) error {
		w := store.Begin(acme)
		_ = w.Put(ctx, "data", bytes.NewReader(snapshottest.Noise(seed, 1<<20))) // Commit fails if this did.
		_, _, err := w.Commit(ctx, snapshot.Manifest{ID: id})
		return err
	}
	check(t, save("a", 1))
	if err := save("b", 2); !errors.Is(err, snapshot.ErrFull) {
		t.Fatalf("the second MiB gave %v", err)
	}
	// The names of these chunks take more room than deleting a manifest makes.
	for i := 0; ; i++ {
		err := b.Put(ctx, chunkKey(snapshot.Sum{}.String()+strconv.Itoa(i)), []byte("garbage"))
		if errors.Is(err, snapshot.ErrFull) {
			break
		}
		check(t, err)
	}
	check(t, store.Delete(ctx, acme, "a"))
	if done, err := store.Collect(ctx, acme.Tier, 0); err != nil || done.Left > 0 {
		t.Fatalf("collected %+v: %v", done, err)
	}
	check(t, save("b", 2))
}
