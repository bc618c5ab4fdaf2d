package container

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

const (
	runDir     = "/run"
	lairPrefix = "sandfleet-"
	lairDigits = 12
)

// lair is a tier's folder under /run, for disks, pipes and a private daemon's
// state. It is there since socket paths must be short, and since any worker can
// then clean up after a dead one: a lair is locked for as long as its owner lives.
type lair struct {
	name string
	lock *os.File
}

func (l *lair) path(elements ...string) string {
	return filepath.Join(runDir, l.name, filepath.Join(elements...))
}

func (l *lair) runcState() string { return l.path("runc") }

// claimLair returns the empty lair of the tier that lives in dir.
func claimLair(ctx context.Context, dir string, log hclog.Logger) (*lair, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	sweepLairs(log)
	name := fmt.Sprintf("%s%.*x", lairPrefix, lairDigits/2, sha256.Sum256([]byte(dir)))
	// Another worker's sweep may hold the lock for a moment, and remove the folder.
	ctx, cancel := context.WithTimeout(ctx, patience/4)
	defer cancel()
	for {
		if err := os.Mkdir(filepath.Join(runDir, name), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if l, err := lockLair(name); err == nil {
			return l, nil
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another worker is using %s", dir)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// lockLair fails with EWOULDBLOCK while the owner lives.
func lockLair(name string) (*lair, error) {
	file, err := os.Open(filepath.Join(runDir, name))
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		locked, _ := file.Stat()
		if named, _ := os.Stat(file.Name()); os.SameFile(locked, named) {
			return &lair{name, file}, nil
		}
		err = fs.ErrNotExist
	}
	return nil, errors.Join(err, file.Close())
}

func ownerLives(name string) bool {
	l, err := lockLair(name)
	if err == nil {
		l.lock.Close()
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

func sweepLairs(log hclog.Logger) {
	found, _ := filepath.Glob(filepath.Join(runDir, lairPrefix+strings.Repeat("[0-9a-f]", lairDigits)))
	for _, path := range found {
		if dead, err := lockLair(filepath.Base(path)); err == nil {
			if err := dead.release(); err != nil {
				log.Warn("cannot remove what a dead worker left", "path", path, "error", err)
			}
		}
	}
}

// release removes the lair with all that is in it.
func (l *lair) release() error {
	defer l.lock.Close()
	// A private daemon is gone by now, so only runc knows each container's cgroups.
	state := filepath.Join(l.runcState(), namespace)
	orphans, _ := os.ReadDir(state)
	var err error
	for _, orphan := range orphans {
		runc, missing := findProgram("runc")
		err = errors.Join(err, missing, exec.Command(runc, "--root", state, "delete", "--force", orphan.Name()).Run())
	}
	disks, _ := filepath.Glob(l.path(disksDir, "*"))
	for _, disk := range disks {
		_ = unix.Unmount(disk, unix.MNT_DETACH) // its owner may have died before mounting it
	}
	return errors.Join(err, os.RemoveAll(l.path()))
}
