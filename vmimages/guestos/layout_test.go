package guestos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/hosttest"
)

func TestLayoutFollowsTheFilesAndNotTheirTimes(t *testing.T) {
	_, err := tool{Package: "e2fsprogs"}.run(t.Context(), "mke2fs", "-V")
	hosttest.Need(t, err)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	layoutOf := func(when time.Time, names ...string) string {
		root, path := t.TempDir(), filepath.Join(t.TempDir(), "disk")
		for _, name := range names {
			check(os.WriteFile(filepath.Join(root, name[:1]), []byte(strings.Repeat(name, 5000)), 0o644))
			check(os.Chtimes(filepath.Join(root, name[:1]), when, when))
		}
		// A hole this large gives the disk a second group, with a second superblock.
		check(os.WriteFile(filepath.Join(root, "hole"), nil, 0o644))
		check(os.Truncate(filepath.Join(root, "hole"), 128<<20))
		check(format(t.Context(), path, root))
		disk, err := openExt4(path)
		check(err)
		defer disk.Close()
		digest, err := disk.layout(t.Context())
		check(err)
		return digest
	}
	first := layoutOf(time.Unix(1e9, 0), "a1", "b1")
	if again := layoutOf(time.Now(), "b1", "a1"); again != first {
		t.Error("the same files, unpacked at another time and in another order, have another layout")
	}
	if other := layoutOf(time.Unix(1e9, 0), "a1", "b2"); other == first {
		t.Error("other contents have the same layout")
	}
}

func TestHardLinksCannotSwellADisk(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	err := errors.Join(os.WriteFile(file, nil, 0o644), os.Truncate(file, 1<<30))
	for i := range 100 {
		err = errors.Join(err, os.Link(file, fmt.Sprint(file, i)))
	}
	if err != nil {
		t.Fatal(err)
	}
	if blocks, _, err := measure(filepath.Dir(file)); err != nil || blocks*blockBytes>>30 != 2 {
		t.Errorf("got %d blocks for 1 GiB with 101 names: %v", blocks, err)
	}
}
