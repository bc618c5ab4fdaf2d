package layer

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// entry is a file on its way into the layer.
type entry struct {
	// dir is the open folder in which it has that name.
	dir        int
	name, path string
	stat       unix.Stat_t
	// overlaid is set in an overlay's upper folder, and marker for a whiteout, which is only a path.
	overlaid, marker bool
	// link is the path of an earlier name of the same file.
	link string
	// extents are set for a file that is not small. Its content is left out of the group if apart is set.
	extents       []extent
	apart, sequel bool
}

func (e entry) is(kind uint32) bool { return e.stat.Mode&unix.S_IFMT == kind }

// address is a short path to the file, however deep it lies.
func (e entry) address() string { return "/proc/self/fd/" + strconv.Itoa(e.dir) + "/" + e.name }

func (e entry) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read %s: %w", quote(e.path), err)
}

// walker finds the entries, in the order of their names. It follows no link.
type walker struct {
	*cutter
	tree
	// opaque is the attribute of a folder that hides the image's.
	opaque string
	// linked has, by inode, each file that has names yet to come.
	linked map[uint64]links
	// held is the memory that those take, and the open folders' paths and names.
	held int
}

func (w *walker) visit(dir int, name, at string, depth int) (err error) {
	e := entry{dir: dir, name: name, path: at, overlaid: w.lower != nil}
	if err := unix.Fstatat(dir, name, &e.stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return e.failed(err)
	}
	switch {
	case e.is(unix.S_IFDIR):
		return w.descend(e, depth)
	case e.is(unix.S_IFSOCK), e.is(unix.S_IFCHR) && e.stat.Rdev == 0 && e.overlaid:
		if !w.covers(at) {
			return nil
		}
		return w.put(entry{path: at[:len(at)-len(name)] + whiteoutPrefix + name, marker: true})
	case e.is(unix.S_IFCHR), e.is(unix.S_IFBLK):
		return refuse(at, "is a device, which a snapshot cannot hold")
	}
	if e.stat.Nlink > 1 {
		if e.link, err = w.link(e); err != nil {
			return err
		}
	}
	if e.hasContent() && e.stat.Size > smallBytes {
		return w.putLarge(e)
	}
	return w.put(e)
}

func (w *walker) descend(e entry, depth int) error {
	if depth >= mostDepth-2 { // a tree's top may be two deep itself
		return refuse(e.path, "is too deep for a snapshot, which holds about %d levels of folders", mostDepth)
	}
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return e.failed(err)
	}
	folder := os.NewFile(uintptr(fd), "folder")
	defer w.closeLater(folder)
	names, err := w.list(folder, e)
	if err := cmp.Or(err, w.hold(e.path, e.path)); err != nil {
		return err
	}
	defer func() {
		for _, name := range append(names, e.path) {
			w.release(name)
		}
	}()
	if err := w.put(e); err != nil {
		return err
	}
	if w.hides(fd, e.path) {
		if err := w.put(entry{path: join(e.path, opaqueWhiteout), marker: true}); err != nil {
			return err
		}
	}
	for _, name := range names {
		if depth == 0 && slices.Contains(w.others, name) {
			continue
		}
		if err := w.visit(fd, name, join(e.path, name), depth+1); err != nil {
			return err
		}
	}
	return nil
}

// hides reports whether a folder replaces what a new sandbox has there. The kernel
// also marks some that hide nothing, depending on how they came to be.
func (w *walker) hides(folder int, at string) bool {
	if w.lower == nil {
		return at == ""
	}
	var value [1]byte
	_, err := unix.Fgetxattr(folder, w.opaque, value[:])
	return err == nil && value[0] == 'y' && w.covers(at)
}
