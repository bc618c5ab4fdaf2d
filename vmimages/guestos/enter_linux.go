package guestos

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Enter is the first thing that a guest's init calls. It makes the root one that
// pivot_root accepts, mounts /proc, /sys, /dev and cgroup v2, and loads the
// initramfs's modules. It refuses to run in any process but the first.
func Enter() error {
	if os.Getpid() != 1 {
		return errors.New("this is the init of a virtual machine, and runs only as process 1")
	}
	if err := leaveInitramfs(); err != nil {
		return fmt.Errorf("leave the initramfs: %w", err)
	}
	for _, m := range []struct{ kind, target string }{
		{"proc", "/proc"}, {"sysfs", "/sys"}, {"devtmpfs", "/dev"}, {"cgroup2", "/sys/fs/cgroup"},
		{"tmpfs", "/tmp"}, {"tmpfs", "/run"},
	} {
		if err := mount(m.kind, m.target, m.kind, 0); err != nil {
			return err
		}
	}
	return loadModules()
}

// MountDisk mounts a device that holds a Disk, read-only.
func MountDisk(device, target string) error {
	return mount(device, target, "ext4", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV)
}

// leaveInitramfs puts a bind mount of the root on top of it. The kernel will not
// pivot away from its first mount, but it will from this one, and no file is copied.
func leaveInitramfs() error {
	const next = "/next"
	if err := mount("/", next, "", unix.MS_BIND); err != nil {
		return err
	}
	if err := os.Chdir(next); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	if err := unix.Chroot("."); err != nil {
		return err
	}
	return os.Chmod("/", 0o755)
}

func mount(source, target, kind string, flags uintptr) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, kind, flags, ""); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

func loadModules() error {
	entries, err := os.ReadDir(moduleDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		code, err := os.ReadFile(filepath.Join(moduleDir, entry.Name()))
		if err == nil {
			err = unix.InitModule(code, "")
		}
		if err != nil {
			return fmt.Errorf("load module %s: %w", entry.Name(), err)
		}
	}
	return os.RemoveAll(moduleDir)
}

// OpenSerialPort opens the guest's one virtio serial port. It waits for the
// device, which appears only when the VMM has announced it.
func OpenSerialPort() (*os.File, error) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		path, err := onlyMatch("/dev", "vport*")
		if err == nil {
			return os.OpenFile(path, os.O_RDWR, 0)
		}
		if time.Now().After(deadline) {
			return nil, err
		}
	}
}
