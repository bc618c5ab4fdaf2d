package guest

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/sandfleet/sandfleet/schema"
)

func (f *files) remove(name string) error {
	p, err := f.resolve(name, false)
	if err != nil {
		return err
	}
	if p.name == "." {
		return schema.Errorf(schema.CodeInvalidRequest, "%s itself cannot be deleted", p.path)
	}
	if _, err := p.root.Lstat(p.name); err != nil {
		return err
	}
	return p.root.RemoveAll(p.name)
}

// wipe empties every area. No program may be running.
func (f *files) wipe() error {
	if err := f.open(); err != nil {
		return err
	}
	for i, root := range f.roots {
		mode := fs.ModeSticky | 0o777
		if areas[i] == Home {
			mode = 0o755
		}
		_ = os.Chmod(root.Name(), mode) // a program may have changed it, if it could
		if err := empty(root); err != nil {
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
