package rootfs

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/containerd/v2/pkg/archive"
)

// An entry with one of these names hides files of lower layers.
const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

var errOutside = errors.New("it points outside the image's root")

// layer is one tar on its way into a tree.
type layer struct {
	Tree
	// own holds what this layer wrote, with its parents. Whiteouts spare those,
	// wherever in the tar they stand.
	own map[string]bool
	// unlisted holds the folders that the layer changes but has no entry for.
	unlisted dirTimes
	// listed holds its entries for folders, whose times archive sets by their names at the very end.
	listed map[string][]*tar.Header
	// settled is the folder of the last entry, if that was a regular file. It is there, and its path holds no link.
	settled string
}

// Apply lays an uncompressed tar over the tree. Files keep their times, which
// Python's compiled modules depend on. Devices and pipes are left out.
func (t Tree) Apply(ctx context.Context, r io.Reader) error {
	l := &layer{Tree: t, own: map[string]bool{}, unlisted: dirTimes{}, listed: map[string][]*tar.Header{}}
	options := []archive.ApplyOpt{archive.WithFilter(func(header *tar.Header) (bool, error) {
		unpack, err := l.admit(header)
		if err != nil {
			err = fmt.Errorf("entry %q: %w", header.Name, err)
		}
		return unpack, err
	})}
	if !t.KeepOwners {
		options = append(options, archive.WithNoSameOwner())
	}
	if _, err := archive.Apply(ctx, t.Dir, bufio.NewReaderSize(r, 1<<20), options...); err != nil {
		return err
	}
	return t.restore(l.unlisted)
}

// admit makes way for an entry, and reports whether it is still to be unpacked.
func (l *layer) admit(header *tar.Header) (bool, error) {
	path, err := l.locate(header.Name)
	settled := l.settled
	l.settled = ""
	if err != nil || path == l.Dir || header.Typeflag == tar.TypeXGlobalHeader {
		return false, err
	}
	if strings.HasPrefix(filepath.Base(path), whiteoutPrefix) {
		return false, l.whiteout(path)
	}
	// archive must meet no link, since for a link to a link it would read the host's.
	if header.Name = path[len(l.Dir):]; header.Typeflag == tar.TypeDir {
		l.listed[path] = append(l.listed[path], header)
	} else if l.own[path] {
		l.forget(path)
	}
	l.claim(path, header.Typeflag == tar.TypeDir)
	if dir := filepath.Dir(path); dir != settled {
		if err := makeDir(dir); err != nil {
			return false, err
		}
	}
	if header.Typeflag == tar.TypeReg {
		l.settled = filepath.Dir(path)
	}
	switch header.Typeflag {
	case tar.TypeGNUSparse:
		header.Typeflag = tar.TypeReg
	case tar.TypeReg, tar.TypeDir, tar.TypeSymlink:
	case tar.TypeLink:
		// archive would set the file's owner again, which drops its capabilities.
		return false, l.link(header.Linkname, path)
	default:
		return false, os.RemoveAll(path)
	}
	if l.KeepOwners {
		confine(header)
	} else {
		flatten(header)
	}
	return true, nil
}

// locate returns the path for a name from the tar, whose last part may be a link.
func (l *layer) locate(name string) (string, error) {
	name = filepath.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(name) {
		return "", errOutside
	}
	if path := filepath.Join(l.Dir, name); filepath.Dir(path) == l.settled {
		return path, nil
	}
	dir, err := l.resolve(filepath.Dir(name))
	return filepath.Join(dir, filepath.Base(name)), err
}

// forget is for the folders at path and beneath it, which are about to be replaced. Their times go to the root.
func (l *layer) forget(path string) {
	_ = filepath.WalkDir(path, func(dir string, _ fs.DirEntry, _ error) error {
		for _, header := range l.listed[dir] {
			header.Name = "."
		}
		delete(l.listed, dir)
		return nil
	})
}

// claim notes that the layer writes at path.
func (l *layer) claim(path string, listed bool) {
	for own := path; own != l.Dir && !l.own[own]; own = filepath.Dir(own) {
		l.own[own] = true
		l.unlisted.note(own)
	}
	if listed {
		delete(l.unlisted, path)
	}
}

func (l *layer) link(name, path string) error {
	target, err := l.locate(name)
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(path), os.Link(target, path))
}

func (l *layer) whiteout(path string) error {
	dir, base := filepath.Dir(path), filepath.Base(path)
	if !l.own[dir] {
		l.unlisted.note(dir)
	}
	switch hidden := strings.TrimPrefix(base, whiteoutPrefix); {
	case base == opaqueWhiteout:
		return l.hideChildren(dir)
	case hidden == "" || hidden == "." || hidden == "..":
		return errors.New("a whiteout must name a file in its own folder")
	case !isDir(dir):
		return nil
	default:
		return l.hide(filepath.Join(dir, hidden))
	}
}

// hide removes what lower layers put at path or beneath it.
func (l *layer) hide(path string) error {
	if l.own[path] {
		return l.hideChildren(path)
	}
	return os.RemoveAll(path)
}

func (l *layer) hideChildren(dir string) error {
	if !isDir(dir) {
		return nil
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, l.hide(filepath.Join(dir, entry.Name())))
	}
	return err
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}
