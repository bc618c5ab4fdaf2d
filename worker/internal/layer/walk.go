package layer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/disk"
)

// Source is a sandbox's files, seen from outside. Whoever reads it must be root,
// or for an Unshifted volume the root of a user namespace.
type Source struct {
	// Dir is the volume's top folder. With no image, it must not show the mounts beneath it.
	Dir    *os.File `json:"-"`
	Volume disk.Volume
	// Layers are the image's.
	Layers []string
	// Shm, if set, leads to a ServeShm, which stands in for the volume's /dev/shm and is not trusted.
	Shm io.ReadWriter `json:"-"`
}

// tree is a folder of the volume that holds the files at and beneath a path.
type tree struct {
	folder, path string
	// lower has the folders that this one is laid over, each as if it were the root.
	lower []string
	// others are the names at its top that it does not hold.
	others []string
}

var shmTree = tree{folder: disk.Volume{}.Shm(), path: shmPath}

// trees leaves out shmTree.
func (s Source) trees() []tree {
	var v disk.Volume // its paths are relative
	if len(s.Layers) > 0 {
		return []tree{{folder: v.Upper(disk.ImageOverlay), lower: s.Layers, others: []string{"dev"}}}
	}
	if unix.Faccessat(int(s.Dir.Fd()), v.Upper(disk.UsrOverlay), unix.F_OK, 0) != nil {
		return []tree{{folder: v.Root(), others: []string{"dev"}}}
	}
	return []tree{{folder: v.Root(), others: []string{"dev", "usr"}}, {folder: v.Upper(disk.UsrOverlay), path: "usr", lower: []string{"/"}}}
}

// covers reports whether a lower folder may have something at name.
func (t tree) covers(name string) bool {
	return slices.ContainsFunc(t.lower, func(lower string) bool {
		err := unix.Lstat(path.Join(lower, name), new(unix.Stat_t))
		return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
	})
}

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
	// firstNames has the path of each file with several, by inode.
	firstNames map[uint64]string
}

func (s Source) export(ctx context.Context, to sink) error {
	if s.Shm == nil {
		return s.walk(ctx, to, append(s.trees(), shmTree))
	}
	return s.walk(ctx, to, s.trees())
}

func (s Source) walk(ctx context.Context, to sink, trees []tree) error {
	c, err := newCutter(ctx, s, to)
	if err != nil {
		return err
	}
	defer c.closeFolders()
	for _, t := range trees {
		w := walker{c, t, "trusted.overlay.opaque", map[uint64]string{}}
		if s.Volume.Unshifted {
			w.opaque = "user.overlay.opaque"
		}
		if err := w.visit(int(s.Dir.Fd()), t.folder, t.path, 0); err != nil {
			return err
		}
	}
	if err := c.flush(); err != nil {
		return err
	}
	if s.Shm != nil {
		return receive(s.Shm, to)
	}
	trailer := make([]byte, 2*tarBlock)
	return c.send(keys{Content: keyOf(trailer)}, trailer)
}

func (w walker) visit(dir int, name, at string, depth int) error {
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
		if e.link = w.firstNames[e.stat.Ino]; e.link == "" {
			w.firstNames[e.stat.Ino] = at
		}
	}
	if e.hasContent() && e.stat.Size > smallBytes {
		return w.putLarge(e)
	}
	return w.put(e)
}

func (w walker) descend(e entry, depth int) error {
	if depth >= mostDepth-2 { // a tree's top may be two deep itself
		return refuse(e.path, "is too deep for a snapshot, which holds about %d levels of folders", mostDepth)
	}
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return e.failed(err)
	}
	folder := os.NewFile(uintptr(fd), "folder")
	defer w.closeLater(folder)
	names, err := folder.Readdirnames(0)
	if err != nil {
		return e.failed(err)
	}
	if err := w.put(e); err != nil {
		return err
	}
	if w.hides(fd, e.path) {
		if err := w.put(entry{path: join(e.path, opaqueWhiteout), marker: true}); err != nil {
			return err
		}
	}
	slices.Sort(names)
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
func (w walker) hides(folder int, at string) bool {
	if w.lower == nil {
		return at == ""
	}
	var value [1]byte
	_, err := unix.Fgetxattr(folder, w.opaque, value[:])
	return err == nil && value[0] == 'y' && w.covers(at)
}
