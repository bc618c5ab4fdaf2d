package rootfs

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// An entry with one of these names hides files of lower layers.
const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

var errOutside = errors.New("it points outside the image's root")

// layer is one tar on its way into a tree.
type layer struct {
	*Tree
	// own holds what this layer wrote, with its parents. Whiteouts spare those.
	own map[string]bool
}

// Apply lays an uncompressed tar over the tree. Files keep their times, which
// Python's compiled modules depend on. They lose owners, attributes and special
// bits, and become readable by all. Devices and pipes are left out.
func (t *Tree) Apply(r io.Reader) error {
	l := layer{t, map[string]bool{}}
	archive := tar.NewReader(bufio.NewReaderSize(r, 1<<20))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := l.apply(header, archive); err != nil {
			return fmt.Errorf("entry %q: %w", header.Name, err)
		}
	}
}

func (l layer) apply(header *tar.Header, body io.Reader) error {
	name, err := l.locate(header.Name)
	if err != nil || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		switch {
		case base == opaqueWhiteout:
			return l.hideChildren(dir)
		case hidden == "" || hidden == "." || hidden == "..":
			return errors.New("a whiteout must name a file in its own folder")
		}
		return l.hide(path.Join(dir, hidden))
	}
	for own := name; own != "." && !l.own[own]; own = path.Dir(own) {
		l.own[own] = true
	}
	if header.Typeflag == tar.TypeDir {
		l.dirTimes[name] = header.ModTime
		return l.makeDir(name)
	}
	if err := errors.Join(l.makeDir(dir), l.root.RemoveAll(name)); err != nil {
		return err
	}
	return l.create(name, header, body)
}

// locate returns where a name from the tar lies in the tree.
func (l layer) locate(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(name) {
		return "", errOutside
	}
	return l.place(name)
}

func (l layer) create(name string, header *tar.Header, body io.Reader) error {
	switch header.Typeflag {
	case tar.TypeSymlink:
		return l.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		target, err := l.locate(header.Linkname)
		if err != nil {
			return err
		}
		return l.root.Link(target, name)
	case tar.TypeReg, tar.TypeGNUSparse:
		mode := fs.FileMode(0o644)
		if header.Mode&0o111 != 0 {
			mode = 0o755
		}
		if err := l.writeFile(name, mode, body); err != nil {
			return err
		}
		return l.root.Chtimes(name, header.ModTime, header.ModTime)
	}
	return nil
}

func (t *Tree) writeFile(name string, mode fs.FileMode, body io.Reader) error {
	file, err := t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, body)
	return errors.Join(err, file.Chmod(mode), file.Close())
}

// hide removes what lower layers put at name or beneath it.
func (l layer) hide(name string) error {
	if l.own[name] {
		return l.hideChildren(name)
	}
	return l.root.RemoveAll(name)
}

func (l layer) hideChildren(dir string) error {
	if info, err := l.root.Lstat(dir); err != nil || !info.IsDir() {
		return nil
	}
	entries, err := fs.ReadDir(l.root.FS(), dir)
	for _, entry := range entries {
		err = errors.Join(err, l.hide(path.Join(dir, entry.Name())))
	}
	return err
}
