package microvm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

const (
	// spares is how many unused snapshots of a series stay, for going back a release.
	spares   = 1
	keepIdle = 30 * 24 * time.Hour
)

// hold keeps a snapshot from being pruned until the file is closed, and records its use.
func hold(dir string) (*os.File, error) {
	held, err := lock(dir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	// This fails if the folder went while the lock was awaited.
	if err := os.Chtimes(dir, time.Time{}, time.Now()); err != nil {
		held.Close()
		return nil, err
	}
	return held, nil
}

func lock(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// prune removes the snapshots beside current that no worker holds, if they are
// old ones of its series or long unused. Every upgrade would leave one otherwise.
func prune(current, series string, log hclog.Logger) {
	parent, kept := filepath.Dir(current), 0
	for _, other := range snapshotsByUse(parent) {
		superseded := strings.HasPrefix(other.Name(), series) && other.Name() != filepath.Base(current)
		if superseded {
			kept++
		}
		if superseded && kept > spares || time.Since(other.ModTime()) > keepIdle {
			if err := discard(filepath.Join(parent, other.Name())); err != nil {
				log.Warn("could not remove an unused snapshot", "error", err)
			}
		}
	}
}

// snapshotsByUse lists the snapshots in parent, the most recently used first.
func snapshotsByUse(parent string) (found []fs.FileInfo) {
	entries, _ := os.ReadDir(parent) // what cannot be listed stays
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), "snapshot-") {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return found
}

func discard(dir string) error {
	held, err := lock(dir, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer held.Close()
	// A crash must not leave half a snapshot under its key.
	if err := os.Rename(dir, dir+".gone"); err != nil {
		return err
	}
	return os.RemoveAll(dir + ".gone")
}
