package container

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

const (
	runnerRole = "container"
	// runnerDir is where a container sees the runner: this binary, its Python
	// half, and runtimeFile.
	runnerDir   = "/run/sandfleet"
	runtimeFile = "runtime.json"
)

func init() { selfexe.Register(runnerRole, serve) }

// serve is process 1 of a container. It returns when the worker hangs up or dies.
func serve() error {
	data, err := os.ReadFile(filepath.Join(runnerDir, runtimeFile))
	if err != nil {
		return err
	}
	var rt guest.Runtime
	if err := json.Unmarshal(data, &rt); err != nil {
		return err
	}
	// Blocking files would each tie up a thread, and threads count against the limit.
	if err := errors.Join(unix.SetNonblock(0, true), unix.SetNonblock(1, true)); err != nil {
		return err
	}
	return guest.ServeContainer(rt, duplex{os.NewFile(0, "stdin"), os.NewFile(1, "stdout")})
}

// installRunner copies the binary, so that an upgrade in place cannot change
// what a running worker's containers start.
func (t *tier) installRunner() error {
	dir := filepath.Join(t.Dir, "runner")
	files, err := selfexe.Files()
	if err != nil {
		return err
	}
	if err := errors.Join(t.clearDir(), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	for name, source := range files {
		if err := copyFile(source, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	rt, err := json.Marshal(t.Runtime)
	if err := errors.Join(err,
		os.WriteFile(filepath.Join(dir, runtimeFile), rt, 0o644),
		guest.WritePython(filepath.Join(dir, filepath.Base(guest.PythonDir)))); err != nil {
		return err
	}
	if t.blueprint, err = newBlueprint(t.Root, dir, t.lair.name); err != nil {
		return err
	}
	return openToAll(dir)
}

// openToAll undoes the worker's umask, since containers run as other users.
func openToAll(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(path, 0o755))
	})
}

func (t *tier) clearDir() error {
	return errors.Join(os.RemoveAll(filepath.Join(t.Dir, "runner")), os.RemoveAll(filepath.Join(t.Dir, socketName)))
}

func copyFile(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(target)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
