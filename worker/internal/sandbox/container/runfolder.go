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

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
)

const (
	runDir    = "/run"
	runPrefix = "sandfleet-"
	runDigits = 12
	// mountsDir holds a mount for each container and each image.
	mountsDir = "disks"
)

// runFolder is a driver's folder under /run, for mounts, pipes and a private daemon's
// state. It is there since socket paths must be short, and since any worker can
// then clean up after a dead one: a run folder is locked for as long as its owner lives.
type runFolder struct {
	name string
	lock *os.File
}

func (l *runFolder) path(elements ...string) string {
	return filepath.Join(runDir, l.name, filepath.Join(elements...))
}

// claimRunFolder returns the empty run folder of the driver that lives in dir.
func claimRunFolder(ctx context.Context, dir string, log hclog.Logger) (*runFolder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	sweepRunFolders(log)
	name := fmt.Sprintf("%s%.*x", runPrefix, runDigits/2, sha256.Sum256([]byte(dir)))
	// Another worker's sweep may hold the lock for a moment, and remove the folder.
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout/4)
	defer cancel()
	for {
		if err := os.Mkdir(filepath.Join(runDir, name), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if l, err := lockRunFolder(name); err == nil {
			return l, l.open()
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another worker is using %s", dir)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// open lets a container's own ids pass on the way to its mount, and no further.
func (l *runFolder) open() error {
	err := errors.Join(os.MkdirAll(l.path(mountsDir), 0o711), os.Chmod(l.path(mountsDir), 0o711), os.Chmod(l.path(), 0o711))
	if err != nil {
		return errors.Join(err, l.release())
	}
	return nil
}

// lockRunFolder fails with EWOULDBLOCK while the owner lives.
func lockRunFolder(name string) (*runFolder, error) {
	file, err := os.Open(filepath.Join(runDir, name))
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		locked, _ := file.Stat()
		if named, _ := os.Stat(file.Name()); os.SameFile(locked, named) {
			return &runFolder{name, file}, nil
		}
		err = fs.ErrNotExist
	}
	return nil, errors.Join(err, file.Close())
}

func ownerLives(name string) bool {
	l, err := lockRunFolder(name)
	if err == nil {
		l.lock.Close()
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

func sweepRunFolders(log hclog.Logger) {
	found, _ := filepath.Glob(filepath.Join(runDir, runPrefix+strings.Repeat("[0-9a-f]", runDigits)))
	for _, path := range found {
		if dead, err := lockRunFolder(filepath.Base(path)); err == nil {
			if err := dead.release(); err != nil {
				log.Warn("cannot remove what a dead worker left", "path", path, "error", err)
			}
		}
	}
}

// release removes the run folder with all that is in it.
func (l *runFolder) release() error {
	defer l.lock.Close()
	// A private daemon is gone by now, so only the runtime knows each container's cgroups.
	var err error
	for _, name := range []string{"runc", "runsc"} {
		state := l.path(name, namespace)
		orphans, _ := os.ReadDir(state)
		for _, orphan := range orphans {
			// runc has a folder for each, and runsc a file whose name goes on after the id.
			if id, _, isState := strings.Cut(orphan.Name(), "_sandbox:"); orphan.IsDir() || isState && filepath.Ext(orphan.Name()) == ".state" {
				program, missing := findProgram(name)
				err = errors.Join(err, missing, exec.Command(program, "--root", state, "delete", "--force", id).Run())
			}
		}
		_ = unix.Unmount(filepath.Join(state, "null-netns"), unix.MNT_DETACH) // runsc's, if it made one
	}
	err = errors.Join(err, cgroup.RemoveDevices(l.name))
	// Each loop device ends with its mount.
	mounts, _ := filepath.Glob(l.path(mountsDir, "*"))
	for _, dir := range mounts {
		err = errors.Join(err, unmount(dir))
	}
	if left, _ := filepath.Glob(l.path(mountsDir, "*")); len(left) > 0 {
		return err // what is still mounted may hold an image, which must not be deleted
	}
	return errors.Join(err, os.RemoveAll(l.path()))
}
