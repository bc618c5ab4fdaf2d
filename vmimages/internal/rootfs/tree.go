// Package rootfs turns image layers, which nobody vouches for, into folders
// that are safe to use as a sandbox's root. No entry reaches outside its folder.
package rootfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Tree is a root file system in a folder, which may be an Overlay's mount.
// Nothing else may change the folder while the tree is written.
type Tree struct {
	// Dir is the folder's clean, absolute path.
	Dir string
	// KeepOwners keeps owners, modes and file capabilities, which takes root.
	// Without it, files belong to the caller, and all can read them.
	KeepOwners bool
}

// Executable reports whether name leads to a program.
func (t Tree) Executable(name string) bool {
	path, err := t.resolve(name)
	if err != nil {
		return false
	}
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// Folders visits each folder that can be read, and those in it if visit returns true.
func (t Tree) Folders(visit func(name string) bool) {
	_ = filepath.WalkDir(t.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != t.Dir && !visit(path[len(t.Dir):]) {
			return fs.SkipDir
		}
		return nil
	})
}

// resolve follows links as a process inside the root would. The result is a
// path on the host, which holds no link and need not exist.
func (t Tree) resolve(name string) (string, error) { return securejoin.SecureJoin(t.Dir, name) }

// makeDir makes a resolved path a folder, whatever it was.
func makeDir(path string) error {
	info, err := os.Lstat(path)
	switch {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		err = os.Remove(path)
	default:
		err = makeDir(filepath.Dir(path))
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Mkdir(path, 0o755), os.Chmod(path, 0o755))
}

// dirTimes holds the times that folders had before entries came and went in
// them. Some caches, such as fontconfig's, go by a folder's time.
type dirTimes map[string]time.Time

func (d dirTimes) note(path string) {
	if _, noted := d[path]; noted {
		return
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		d[path] = info.ModTime()
	}
}

func (t Tree) restore(times dirTimes) error {
	for path, when := range times {
		// The folder may be gone, or a link may have taken its place or a parent's.
		if now, err := t.resolve(path[len(t.Dir):]); err != nil || now != path || !isDir(path) {
			continue
		}
		if err := os.Chtimes(path, when, when); err != nil {
			return err
		}
	}
	return nil
}
