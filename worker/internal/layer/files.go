package layer

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/ids"
)

// makeFile makes anything but a folder, in the working folder.
func (a *applier) makeFile(h *tar.Header, name string, extents []extent) error {
	var create func() error
	switch h.Typeflag {
	case tar.TypeReg:
		create = func() error { return a.write(h, name, extents) }
	case tar.TypeSymlink:
		create = func() error { return unix.Symlink(h.Linkname, name) }
	case tar.TypeFifo:
		create = func() error { return unix.Mkfifo(name, 0o600) }
	case tar.TypeLink:
		create = func() error { return a.link(h, name) }
	default:
		return refuse(h.Name, "is a device, or of another kind (%q) that a sandbox cannot have", h.Typeflag)
	}
	err := create()
	if errors.Is(err, fs.ErrExist) {
		if err = os.RemoveAll(name); err == nil {
			err = create()
		}
	}
	if err != nil || h.Typeflag == tar.TypeLink {
		return err
	}
	if a.isOrdinary(h) {
		err = a.setOwner(name, h)
	} else {
		err = a.describe(name, h)
	}
	return cmp.Or(err, setTime(name, h.ModTime))
}

// isOrdinary reports whether a file is made with its mode, and needs no attribute set or removed.
func (a *applier) isOrdinary(h *tar.Header) bool {
	for record := range h.PAXRecords {
		if record == sequelRecord || strings.HasPrefix(record, xattrRecord) {
			return false
		}
	}
	return h.Typeflag == tar.TypeReg && h.Mode&0o7000 == 0 && !a.trail[len(a.trail)-1].passesOn
}

func (a *applier) write(h *tar.Header, name string, extents []extent) error {
	flags := unix.O_CREAT | unix.O_EXCL
	if h.PAXRecords[sequelRecord] != "" {
		if a.last == nil || a.last.Name != h.Name || a.last.Typeflag != tar.TypeReg {
			return refuse(h.Name, "continues no file")
		}
		flags = 0
	}
	fd, err := unix.Open(name, flags|unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(h.Mode&0o777))
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for _, x := range extents {
		for x.size > 0 {
			// Aligned writes let the kernel cache a file in large pages.
			data, err := a.in.Peek(int(min(x.size, smallBytes-x.offset%smallBytes)))
			if err != nil {
				return fmt.Errorf("the snapshot's files are damaged: %w", unexpected(err))
			}
			n, err := unix.Pwrite(fd, data, x.offset)
			if err != nil {
				return os.NewSyscallError("write", err)
			}
			_, _ = a.in.Discard(n)
			x = extent{x.offset + int64(n), x.size - int64(n)}
		}
	}
	if total(extents) < h.Size {
		return os.NewSyscallError("truncate", unix.Ftruncate(fd, h.Size))
	}
	return nil
}

func (a *applier) link(h *tar.Header, name string) error {
	top, names, err := a.locate(h.Linkname)
	if err != nil {
		return err
	}
	if top != a.top || len(names) == 0 {
		return refuse(h.Name, "is a hard link to %s, which cannot be", quote(h.Linkname))
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Openat(int(top.Fd()), ".", flags, 0)
	for i := 0; i < len(names)-1 && err == nil; i++ {
		parent := dir
		dir, err = unix.Openat(parent, names[i], flags, 0)
		unix.Close(parent)
	}
	if err == nil {
		defer unix.Close(dir)
		err = unix.Linkat(dir, names[len(names)-1], unix.AT_FDCWD, name, 0)
	}
	return os.NewSyscallError("link", err)
}

// describe sets the owner first, since that clears setuid bits and capabilities.
func (a *applier) describe(name string, h *tar.Header) error {
	if err := a.setOwner(name, h); err != nil || h.Typeflag == tar.TypeSymlink {
		return err
	}
	if err := a.setXattrs(name, h); err != nil {
		return err
	}
	return os.NewSyscallError("chmod", unix.Chmod(name, uint32(h.Mode&0o7777)))
}

func (a *applier) setOwner(name string, h *tar.Header) error {
	if min(h.Uid, h.Gid) < 0 || max(h.Uid, h.Gid) >= ids.Count {
		return refuse(h.Name, "belongs to %d:%d, and a sandbox's ids end at %d", h.Uid, h.Gid, ids.Count-1)
	}
	uid, _ := a.outside(uint32(h.Uid))
	gid, _ := a.outside(uint32(h.Gid))
	return a.own(name, uid, gid)
}

func (a *applier) own(name string, uid, gid uint32) error {
	if a.Unshifted {
		return nil
	}
	return os.Lchown(name, int(uid), int(gid))
}

// setXattrs also removes those that came from the image, or from the folder's default ACL.
func (a *applier) setXattrs(name string, h *tar.Header) error {
	present, err := keptNames(name, a.scratch)
	for _, attribute := range present {
		err = cmp.Or(err, unix.Lremovexattr(name, attribute))
	}
	if err != nil {
		return fmt.Errorf("remove attributes: %w", err)
	}
	for _, record := range slices.Sorted(maps.Keys(h.PAXRecords)) {
		attribute, ok := strings.CutPrefix(record, xattrRecord)
		if !ok {
			continue
		}
		if attribute = unescapeXattr.Replace(attribute); !kept(attribute) {
			return refuse(h.Name, "has the attribute %.100q, which a sandbox cannot set", attribute)
		}
		value, err := translate(attribute, []byte(h.PAXRecords[record]), a.outside)
		if err != nil {
			return refuse(h.Name, "%v", err)
		}
		if err := unix.Lsetxattr(name, attribute, value, 0); err != nil {
			return fmt.Errorf("set the attribute %.100q: %w", attribute, err)
		}
	}
	return nil
}

func setTime(name string, t time.Time) error {
	stamp := unix.Timespec{Sec: t.Unix(), Nsec: int64(t.Nanosecond())}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW))
}
