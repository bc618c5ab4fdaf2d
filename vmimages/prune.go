package vmimages

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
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

// Prune deletes the layers, roots and disks that belong to no named image, and
// returns their keys. It spares what a running worker may be using.
func (s *Store) Prune(ctx context.Context) (deleted []string, err error) {
	// A build's files have no name until it ends.
	lock, err := s.lock(ctx, "installs", syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	unused, err := s.unused()
	for _, key := range unused {
		if err := s.discard(key); err != nil {
			return deleted, err
		}
		deleted = append(deleted, key)
	}
	return deleted, err
}

// unused looks only at keys that hold a digest. Others, such as the guest
// kernel's, belong to no image.
func (s *Store) unused() (keys []string, err error) {
	images, err := s.List()
	if err != nil {
		return nil, err
	}
	folders, err := fs.Glob(os.DirFS(s.derived("")), "*")
	keep := map[string]bool{"": true}
	for _, image := range images {
		keep[digestIn(image.ID)], keep[digestIn(image.Digest)] = true, true
	}
	// Of a replaced image that still runs, the ID is known but not the digest.
	replacedRuns := false
	for _, folder := range folders {
		if id := digestIn(folder); !keep[id] && inUse(s.derived(folder)) {
			keep[id], replacedRuns = true, true
		}
	}
	for _, folder := range folders {
		keyedByID := strings.HasPrefix(folder, layoutKey("")) || strings.HasPrefix(folder, rootKey(""))
		if !keep[digestIn(folder)] && (keyedByID || !replacedRuns) {
			keys = append(keys, folder)
		}
	}
	return keys, err
}

var digestIn = regexp.MustCompile(`[0-9a-f]{64}`).FindString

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
