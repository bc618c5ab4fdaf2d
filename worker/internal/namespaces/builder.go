package namespaces

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// builder stops at its first failure, so that a root reads as a list of steps.
type builder struct{ err error }

func (b *builder) enter(root string) {
	b.do("enter the root", func() error {
		return cmp.Or(unix.Chdir(root), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
	})
}

func (b *builder) link(target, path string) {
	b.do("make a link", func() error { return os.Symlink(target, path) })
}

func (b *builder) do(what string, step func() error) {
	if b.err != nil {
		return
	}
	if err := step(); err != nil {
		b.err = fmt.Errorf("%s: %w", what, err)
	}
}

func (b *builder) folder(path string) {
	b.do("make a folder", func() error { return os.MkdirAll(path, 0o755) })
}

func (b *builder) file(path, text string) {
	b.folder(filepath.Dir(path))
	b.do("write a file", func() error { return os.WriteFile(path, []byte(text), 0o644) })
}

// mountPoint makes a folder or a file, whichever source can be mounted on.
func (b *builder) mountPoint(source, path string) {
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		b.folder(path)
	} else {
		b.file(path, "")
	}
}

func (b *builder) mount(source, target, kind string, flags uintptr, options string) {
	b.do("mount "+source+" on "+target, func() error { return unix.Mount(source, target, kind, flags, options) })
}

// bind shows source at target, read-only, with whatever is mounted beneath it.
func (b *builder) bind(source, target string) {
	b.mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
	b.restrict(target, unix.AT_RECURSIVE)
}

func (b *builder) seal(target string) { b.restrict(target, 0) }

func (b *builder) restrict(target string, flags uint) {
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
	b.do("make "+target+" read-only (this needs Linux 5.12)", func() error {
		return unix.MountSetattr(unix.AT_FDCWD, target, flags, &attributes)
	})
}
