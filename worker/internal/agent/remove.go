package agent

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// scratch lists the folders that every sandbox can write, and all that one without a disk can.
var scratch = []string{languages.Home, "/tmp", "/dev/shm"}

func (a access) remove(name string) error {
	return a.at(name, false, func(resolved string) error {
		if absolute := path.Join("/", resolved); absolute == "/" || slices.Contains(scratch, absolute) {
			return schema.Errorf(schema.CodeInvalidRequest, "%s itself cannot be deleted", absolute)
		}
		if _, err := a.root.Lstat(resolved); err != nil {
			return err
		}
		return a.root.RemoveAll(resolved)
	})
}

// wipe empties the scratch folders. No program may be running.
func (f *files) wipe() error {
	for _, dir := range scratch {
		mode := fs.ModeSticky | 0o777
		if dir == languages.Home {
			mode = 0o755
		}
		_ = os.Chmod(f.wall.Root()+dir, mode) // a program may have changed it, if it could
		root, err := os.OpenRoot(f.wall.Root() + dir)
		if err != nil {
			return err
		}
		if err := errors.Join(empty(root), root.Close()); err != nil {
			return err
		}
	}
	return nil
}

// empty deletes all that a root holds, whatever its depth and permissions, by
// moving each folder's entries to the top.
func empty(root *os.Root) error {
	pending, err := names(root, ".")
	for err == nil && len(pending) > 0 {
		name := pending[0]
		pending = pending[1:]
		if err = root.Remove(name); !errors.Is(err, fs.ErrExist) {
			continue
		}
		_ = root.Chmod(name, 0o700)
		var inside []string
		inside, err = names(root, name)
		for _, entry := range inside {
			if entry = path.Join(name, entry); root.Remove(entry) != nil {
				moved := rand.Text()
				_ = root.Chmod(entry, 0o700)
				err = errors.Join(err, root.Rename(entry, moved))
				pending = append(pending, moved)
			}
		}
		pending = append(pending, name)
	}
	return err
}
