package vmimages

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// held has an open, share-locked folder for each root that this process uses.
var held sync.Map

func hold(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	if _, again := held.LoadOrStore(dir, file); again {
		return file.Close()
	}
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH)
}

// inUse reports whether some process holds the root at dir.
func inUse(dir string) bool {
	file, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}

// Remove forgets a name. The files stay until Prune.
func (s *Store) Remove(name string) error {
	if _, err := s.read(name); errors.Is(err, ErrNotInstalled) || checkName(name) != nil {
		return err
	}
	return os.Remove(s.recordPath(name))
}

// Prune deletes the layers and roots that have no name and that no running
// worker uses. If no worker runs at all, it also deletes what tiers derived,
// which they make again when they need it. It returns the keys that it deleted.
func (s *Store) Prune(ctx context.Context) (deleted []string, err error) {
	// A build's files have no name until it ends.
	lock, err := s.lock(ctx, "installs", syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	images, err := s.List()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.derived(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	keep, busy := map[string]bool{}, false
	for _, image := range images {
		keep[strings.TrimPrefix(image.ID, "sha256:")] = true
	}
	for _, entry := range entries {
		if hex, ok := contentOf(entry.Name()); ok && inUse(s.derived(entry.Name())) {
			keep[hex], busy = true, true
		}
	}
	for _, entry := range entries {
		if hex, ok := contentOf(entry.Name()); keep[hex] || !ok && busy {
			continue
		}
		if err := s.discard(entry.Name()); err != nil {
			return deleted, err
		}
		deleted = append(deleted, entry.Name())
	}
	return deleted, nil
}

// contentOf returns the hex of the image ID, for the folder of a layout or a root.
func contentOf(folder string) (string, bool) {
	kind, hex, _ := strings.Cut(folder, "sha256-")
	if kind != layoutKey("") && kind != rootKey("") {
		return "", false
	}
	return hex, true
}

// discard moves a derived folder aside first, so nobody finds half of it.
func (s *Store) discard(key string) error {
	dir := s.derived(key)
	return s.work(context.Background(), filepath.Base(dir), func(tmp string) error {
		if !exists(dir) {
			return nil
		}
		return os.Rename(dir, filepath.Join(tmp, "old"))
	})
}
