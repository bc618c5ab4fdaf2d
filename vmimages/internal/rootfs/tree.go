// Package rootfs turns image layers, which nobody vouches for, into a folder
// that is safe to use as a sandbox's root. No entry reaches outside that folder.
package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// Tree is a root file system in a folder.
type Tree struct {
	// root refuses any path that leaves the folder, should resolve ever err.
	root *os.Root
	// dirTimes is applied last, since adding an entry moves its folder's time.
	dirTimes map[string]time.Time
}

// Open opens an existing folder.
func Open(dir string) (*Tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Tree{root: root, dirTimes: map[string]time.Time{}}, nil
}

// Close releases the folder.
func (t *Tree) Close() error { return t.root.Close() }

// Executable reports whether name leads to a program.
func (t *Tree) Executable(name string) bool {
	name, err := t.resolve(name)
	if err != nil {
		return false
	}
	info, err := t.root.Lstat(name)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// resolve follows links as a process inside the root would: an absolute target
// starts again at the root, and ".." stops there. The result is relative, holds
// no link, and need not exist.
func (t *Tree) resolve(name string) (string, error) {
	done, todo := "/", strings.Split(name, "/")
	for links := 0; len(todo) > 0; {
		next := path.Join(done, todo[0])
		todo = todo[1:]
		target, err := t.root.Readlink(relative(next))
		switch {
		case errors.Is(err, syscall.EINVAL), errors.Is(err, fs.ErrNotExist):
			done = next
			continue
		case err != nil:
			return "", err
		case path.IsAbs(target):
			done = "/"
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%q: %w", name, syscall.ELOOP)
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	return relative(done), nil
}

// place is resolve for all but the last element, which may itself be a link.
func (t *Tree) place(name string) (string, error) {
	dir, err := t.resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// makeDir makes name a folder, whatever it was. Its parent must be resolved.
func (t *Tree) makeDir(name string) error {
	info, err := t.root.Lstat(name)
	switch {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		err = t.root.Remove(name)
	default:
		err = t.makeDir(path.Dir(name))
	}
	if err != nil {
		return err
	}
	return errors.Join(t.root.Mkdir(name, 0o755), t.root.Chmod(name, 0o755))
}

func relative(name string) string { return path.Join(".", path.Clean("/"+name)) }
