package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// partialPrefix starts the name of a file whose upload has not ended. Listings leave those out.
const partialPrefix = ".sandfleet-upload-"

// create makes a new file that belongs to whoever has the access.
func (a access) create(resolved string) (*os.File, error) {
	file, err := a.root.OpenFile(resolved, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil && a.asRoot {
		if err = file.Chown(a.wall.Owner(true)); err != nil {
			file.Close()
		}
	}
	return file, err
}

// put writes a file of the agent's own, in place of any other.
func (a access) put(name string, content []byte) error {
	return refusal(name, a.with(func() error {
		// A job waits for this, and its path seldom has links to follow.
		file, err := a.create(absolute(name)[1:])
		if err != nil {
			if file, err = a.replace(name); err != nil {
				return err
			}
		}
		_, err = file.Write(content)
		return cmp.Or(err, file.Close())
	}))
}

func (a access) replace(name string) (*os.File, error) {
	resolved, err := a.resolve(name, false)
	if err != nil {
		return nil, err
	}
	file, err := a.create(resolved)
	if errors.Is(err, fs.ErrExist) {
		if err = a.root.RemoveAll(resolved); err == nil {
			return a.create(resolved)
		}
	}
	return file, err
}

func (a access) write(name string, mode *uint32, content io.Reader) (*pb.FileInfo, error) {
	return a.writeWith(name, mode, nil, content)
}

// writeWith replaces a file only once all of its content has arrived.
func (a access) writeWith(name string, mode *uint32, metadata map[string]string, content io.Reader) (info *pb.FileInfo, err error) {
	var (
		target, partial string
		file            *os.File
	)
	err = a.at(name, true, func(resolved string) (err error) {
		target, partial = resolved, path.Join(path.Dir(resolved), partialPrefix+rand.Text())
		file, err = a.createLike(partial, target, mode, metadata)
		return err
	})
	if file == nil {
		return nil, err
	}
	if err == nil {
		_, err = io.Copy(file, content)
	}
	failed := cmp.Or(err, file.Close())
	err = a.with(func() (err error) {
		if err = failed; err == nil {
			err = a.root.Rename(partial, target)
		}
		if err != nil {
			_ = a.root.Remove(partial)
			return err
		}
		info, err = a.describe(target)
		return err
	})
	return info, refusal(name, err)
}

// createLike makes the file that will replace target, with its mode and, for root, its owner.
func (a access) createLike(partial, target string, mode *uint32, metadata map[string]string) (*os.File, error) {
	perm, owner := fs.FileMode(0o644), (*syscall.Stat_t)(nil)
	if old, err := a.root.Lstat(target); err == nil && old.IsDir() {
		return nil, syscall.EISDIR
	} else if err == nil {
		perm, owner = old.Mode().Perm(), old.Sys().(*syscall.Stat_t)
	}
	if uid, _ := a.wall.Owner(false); owner != nil && !a.asRoot && int(owner.Uid) != uid {
		// Renaming over another's file would ask only the folder.
		probe, err := a.root.OpenFile(target, os.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
		if err != nil {
			return nil, err
		}
		probe.Close()
	}
	if mode != nil {
		perm = fs.FileMode(*mode).Perm()
	}
	if err := a.makeFolders(path.Dir(target)); err != nil {
		return nil, err
	}
	file, err := a.create(partial)
	if err != nil {
		return nil, err
	}
	if owner != nil && a.asRoot {
		_ = file.Chown(int(owner.Uid), int(owner.Gid)) // an owner that the sandbox does not know gives way to root
	}
	return file, cmp.Or(setMetadata(file, metadata), file.Chmod(perm))
}

func (a access) makeFolders(resolved string) error {
	if info, err := a.root.Stat(resolved); err == nil && !info.IsDir() {
		return syscall.ENOTDIR
	} else if !errors.Is(err, fs.ErrNotExist) || resolved == "." {
		return err
	}
	if err := a.makeFolders(path.Dir(resolved)); err != nil {
		return err
	}
	err := a.root.Mkdir(resolved, 0o755)
	if err == nil && a.asRoot {
		uid, gid := a.wall.Owner(true)
		return a.root.Lchown(resolved, uid, gid)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (a access) mkdir(name string) error {
	return a.at(name, false, func(resolved string) error {
		if _, err := a.root.Lstat(resolved); err == nil {
			return fs.ErrExist
		}
		return a.makeFolders(resolved)
	})
}

func (a access) rename(from, to string) error {
	var moving *os.File
	var mode uint32
	err := a.at(from, false, func(source string) error {
		old, err := a.root.Lstat(source)
		if err != nil {
			return err
		}
		target, err := a.resolve(to, false)
		if err == nil {
			err = a.makeFolders(path.Dir(target))
		}
		if err != nil {
			return refusal(to, err)
		}
		if err = a.root.Rename(source, target); errors.Is(err, syscall.EXDEV) && old.Mode().IsRegular() {
			mode = uint32(old.Mode().Perm())
			moving, _, err = openRegular(a.root, source)
		}
		return err
	})
	if moving == nil {
		return err
	}
	// The two are on separate mounts.
	defer moving.Close()
	if _, err := a.write(to, &mode, moving); err != nil {
		return err
	}
	return a.remove(from)
}
