package snapshot_test

import (
	"bytes"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

func TestAWriteReadsOnlyAFewChunksAheadOfTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stalled := t.Context(), make(chan struct{})
		w := newBackend().through(func(c call) error {
			if c.is("put", snapshot.Chunks) {
				<-stalled
				return snapshot.ErrFull
			}
			return c.do()
		}).store().Begin(acme)
		defer w.Abort()
		content, ended := &io.LimitedReader{R: rand.NewChaCha8([32]byte{}), N: 1024 * mib}, make(chan error)
		go func() { ended <- w.Put(ctx, "data", content) }()
		synctest.Wait()
		if held := 1024 - content.N/mib; held > 9 {
			t.Errorf("it holds %d MiB", held)
		}
		close(stalled)
		fails(0, <-ended)(t, snapshot.ErrFull)
	})
}

func TestTheCacheSparesDownloadsWithinItsLimit(t *testing.T) {
	const limit = 8 * piece
	var r recorder
	ctx, dir := t.Context(), t.TempDir()
	s := must(snapshot.New(newBackend().through(r.hook), snapshot.Options{CacheDir: dir, CacheBytes: limit}))
	must(save(ctx, s, acme, "first", pieces(1, 2)))
	r.take(t, acme)
	path, release, err := must(s.Get(ctx, acme, "first")).File(ctx, "data")
	check(err)
	if calls := r.take(t, acme); calls["get chunks"] > 0 {
		t.Errorf("opening what it has just saved took %v", calls)
	}

	for i := range byte(20) {
		must(save(ctx, s, acme, strconv.Itoa(int(i)), pieces(10+i)))
	}
	var cached int64
	check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			cached += must(entry.Info()).Size()
		}
		return err
	}))
	if cached > limit || !bytes.Equal(must(os.ReadFile(path)), pieces(1, 2)) {
		t.Errorf("the cache has %d bytes of the %d allowed, or has changed a file in use", cached, limit)
	}
	release()
	expect(t, s, acme, "0", pieces(10))
}
