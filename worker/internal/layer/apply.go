package layer

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// MountPoint is a path in the root that the caller will cover.
type MountPoint struct {
	Path string
	File bool
}

// Apply lays a layer, which is not trusted, over a volume's mounted root. Nothing
// may run there yet. The caller must be as a Source's reader is.
//
// Afterwards no link leads to or stands at /dev, /proc, the platform's folder or any
// of shown: whatever was in their way is gone. Files beneath shown are refused, as
// nobody would see them. A *schema.Error says that the layer does not fit or cannot be used.
func Apply(ctx context.Context, volume disk.Volume, layer io.Reader, shown ...MountPoint) error {
	a := newApplier(ctx, volume, layer)
	a.shown = shown
	return a.explain(a.onVolume(volume, true, shown...))
}

// applier makes files in the working folder, which it changes a step at a time.
type applier struct {
	owners
	source  *input
	in      reader
	shown   []MountPoint
	scratch []byte
	// root and shm are open if they are to be filled, and top is the one that is being.
	root, shm, top *os.File
	// trail leads from there to the working folder.
	trail []folder
	last  *tar.Header
}

func newApplier(ctx context.Context, volume disk.Volume, layer io.Reader) *applier {
	source := &input{ctx: ctx, Reader: layer}
	return &applier{owners: owners(volume), source: source, in: reader{Reader: bufio.NewReaderSize(source, blockBytes)}, scratch: make([]byte, xattrBytes)}
}

func (a *applier) explain(err error) error {
	switch {
	case a.source.err != nil:
		return a.source.err
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT), errors.Is(err, unix.EFBIG):
		return &schema.Error{
			Code: schema.CodeInvalidRequest, Field: "limits.disk_mb",
			Message: fmt.Sprintf("the snapshot's files do not fit in limits.disk_mb, which is %d", a.SizeMB),
		}
	}
	return err
}

// onVolume works on a thread of its own, whose root is the sandbox's or its /dev/shm.
func (a *applier) onVolume(volume disk.Volume, withShm bool, points ...MountPoint) (err error) {
	if !volume.Writable {
		return ErrNoDisk
	}
	if a.root, err = os.Open(volume.Root()); err != nil {
		return err
	}
	defer a.root.Close()
	if withShm {
		if a.shm, err = os.Open(volume.Shm()); err != nil {
			return err
		}
		defer a.shm.Close()
	}
	return thread.Run(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		unix.Umask(0)
		if err := a.applyAll(); err != nil {
			return err
		}
		return a.clearWays(points)
	})
}

// applyAll stops after the first header in /dev/shm, if that is not to be filled.
func (a *applier) applyAll() error {
	for {
		h, extents, err := a.in.next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, a.in.Reader) // a reader may check what it gave only at its end
			return err
		}
		if err != nil {
			return fmt.Errorf("the snapshot's files are damaged: %w", err)
		}
		if a.shm == nil && inShm(clean(h.Name)) {
			return nil
		}
		if err := a.apply(h, extents); err != nil {
			return fmt.Errorf("restore %s: %w", quote(h.Name), err)
		}
		a.last = h
	}
}

func (a *applier) clearWays(points []MountPoint) error {
	if err := a.confine(a.root); err != nil {
		return err
	}
	if err := a.leave(); err != nil {
		return err
	}
	for _, point := range append([]MountPoint{{Path: "/dev"}, {Path: "/proc"}, {Path: languages.PlatformDir}}, points...) {
		if err := a.clearWay(point); err != nil {
			return fmt.Errorf("make room for %s: %w", point.Path, err)
		}
	}
	return nil
}

func clean(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

func inShm(name string) bool { return name == shmPath || strings.HasPrefix(name, shmPath+"/") }

// locate returns which top a name from the layer is under, and the names that lead from there.
func (a *applier) locate(name string) (top *os.File, names []string, err error) {
	if name = clean(name); name != "." {
		names = strings.Split(name, "/")
	}
	switch {
	case slices.Contains(names, ".."):
		return nil, nil, refuse(name, "lies outside the root")
	case len(names) > mostDepth:
		return nil, nil, refuse(name, "lies more than %d folders deep", mostDepth)
	case inShm(name):
		return a.shm, names[2:], nil
	case a.root == nil:
		return nil, nil, refuse(name, "comes after /dev/shm, which must be last")
	}
	return a.root, names, nil
}

func (a *applier) apply(h *tar.Header, extents []extent) error {
	top, names, err := a.locate(h.Name)
	if err != nil {
		return err
	}
	if err := a.confine(top); err != nil {
		return err
	}
	if h.Typeflag == tar.TypeDir {
		return a.makeFolder(h, names)
	}
	if len(names) == 0 {
		return refuse(h.Name, "must be a folder")
	}
	name, marker := names[len(names)-1], h.PAXRecords[literalRecord] == ""
	if err := a.goTo(names[:len(names)-1]); err != nil {
		return err
	}
	hidden, whiteout := strings.CutPrefix(name, whiteoutPrefix)
	switch {
	case marker && whiteout && total(extents) > 0:
		return refuse(h.Name, "is a whiteout with content")
	case marker && name == opaqueWhiteout:
		return a.empty(h)
	case slices.ContainsFunc(a.shown, func(p MountPoint) bool { return strings.HasPrefix(path.Join("/", h.Name), p.Path+"/") }):
		return refuse(h.Name, "is in a folder of the host's, which sandboxes on this worker cannot change")
	case !marker || !whiteout:
		return a.makeFile(h, name, extents)
	case hidden == "" || hidden == "." || hidden == "..":
		return refuse(h.Name, "is a whiteout of no file")
	}
	return os.RemoveAll(hidden)
}
