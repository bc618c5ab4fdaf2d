package layer

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"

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
		w := &walker{cutter: c, tree: t, opaque: "trusted.overlay.opaque", linked: map[uint64]links{}}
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
