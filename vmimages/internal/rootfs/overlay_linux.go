package rootfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Mount calls do with the stacked tree, which takes root. Only do's goroutine
// and the programs that it starts see the mount, so no crash leaves it behind.
func (o Overlay) Mount(do func(root string) error) error {
	dir, err := os.MkdirTemp(o.Scratch, "overlay-")
	if err != nil {
		return err
	}
	return errors.Join(inMountNamespace(func() error {
		options, err := o.prepare(dir)
		if err != nil {
			return err
		}
		root := filepath.Join(dir, "root")
		if err := unix.Mount("overlay", root, "overlay", unix.MS_NODEV, options); err != nil {
			return fmt.Errorf("mount an overlay of %d layers: %w", len(o.Lower), err)
		}
		return errors.Join(do(root), unix.Unmount(root, unix.MNT_DETACH))
	}), os.RemoveAll(dir))
}

// prepare enters dir and gives each folder a short name there, since a mount's
// options must fit in one page. It returns those options.
func (o Overlay) prepare(dir string) (string, error) {
	err := unix.Chdir(dir)
	if err != nil {
		return "", err
	}
	for _, name := range []string{"root", "work", "empty"} {
		err = errors.Join(err, os.Mkdir(name, 0o755))
	}
	names := []string{"empty"}
	for i, lower := range o.Lower {
		names = append(names, strconv.Itoa(i))
		err = errors.Join(err, os.Symlink(lower, strconv.Itoa(i)))
	}
	slices.Reverse(names)
	options := "lowerdir=" + strings.Join(names, ":")
	if o.Upper != "" {
		// With any of these on, the upper folder would not stand by itself.
		options += ",upperdir=upper,workdir=work,index=off,metacopy=off,redirect_dir=off"
		// Or unmounting would write out the whole file system that holds it.
		options += ",volatile"
		err = errors.Join(err, os.Symlink(o.Upper, "upper"))
	}
	return options, err
}

// inMountNamespace calls do on a thread with its own mounts and working folder.
func inMountNamespace(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // a thread that stays locked ends with its goroutine
		if unix.Gettid() == unix.Getpid() {
			// The first thread cannot end, and /proc/self shows its mounts.
			defer runtime.UnlockOSThread()
			done <- inMountNamespace(do)
			return
		}
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			done <- fmt.Errorf("make a mount namespace: %w", err)
		} else if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
			done <- fmt.Errorf("keep mounts from the host: %w", err)
		} else {
			done <- do()
		}
	}()
	return <-done
}

// CanStack returns why this process cannot make layers in the folder scratch, or nil.
func CanStack(scratch string) error {
	dir, err := os.MkdirTemp(scratch, "probe-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	upper := filepath.Join(dir, "upper")
	if err := MakeTop(upper); err != nil {
		return err
	}
	// The root of a user namespace can mount an overlay, but cannot mark it.
	if err := unix.Setxattr(dir, opaqueAttribute, []byte("y"), 0); err != nil {
		return fmt.Errorf("set overlayfs's attributes: %w", err)
	}
	return Overlay{Upper: upper, Scratch: dir}.Mount(func(string) error { return nil })
}
