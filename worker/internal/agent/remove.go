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
		if whole := path.Join("/", resolved); whole == "/" || slices.Contains(scratch, whole) {
			return schema.Errorf(schema.CodeInvalidRequest, "%s itself cannot be deleted", whole)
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
	for {
		top, err := names(root, ".")
		if err != nil || len(top) == 0 {
			return err
		}
		for _, name := range top {
			if err = root.Remove(name); errors.Is(err, fs.ErrExist) {
				err = hollow(root, name)
			}
			if err != nil {
				return err
			}
		}
	}
}

// hollow deletes entries of a folder, and moves to the top those that it cannot.
func hollow(root *os.Root, folder string) error {
	_ = root.Chmod(folder, 0o700)
	inside, err := names(root, folder)
	for _, entry := range inside {
		if entry = path.Join(folder, entry); root.Remove(entry) != nil {
			_ = root.Chmod(entry, 0o700)
			err = errors.Join(err, root.Rename(entry, rand.Text()))
		}
	}
	return err
}
