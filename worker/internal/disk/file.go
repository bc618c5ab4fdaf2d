// Package disk gives a sandbox its root: an overlay of an image's layers, whose
// changes go to a file system of a fixed size in a sparse file of the host's.
package disk

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/containerd/containerd/v2/core/mount"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

const (
	// LargestMB is the most that a disk can hold.
	LargestMB = 4 << 20
	// Each inodeSpacing of a disk has one inode of inodeBytes.
	inodeSpacing, inodeBytes = 8192, 256
)

// Folder holds the files behind one driver's disks. Each loses its name once it
// is in use, and its loop device ends with its last mount, so neither can leak.
type Folder struct {
	dir string

	probing sync.Mutex
	probed  bool
	noLoop  error
}

// OpenFolder empties dir of what a crash left there.
func OpenFolder(dir string) (*Folder, error) {
	return &Folder{dir: dir}, errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700))
}

// NoLoop says why this host cannot mount a disk, or returns nil. A failure that can pass is left for Attach to report.
func (f *Folder) NoLoop() error {
	f.probing.Lock()
	defer f.probing.Unlock()
	if f.probed {
		return f.noLoop
	}
	// The library that attaches does not wrap this error.
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err == nil {
		defer control.Close()
		var d *Disk
		if d, err = f.Attach(context.Background(), 1); err == nil {
			defer d.Close()
		}
	}
	if f.probed = err == nil || lasts(err); f.probed {
		f.noLoop = err
	}
	return f.noLoop
}

// lasts reports whether an error is due to what the host is, and not to how busy it is.
func lasts(err error) bool {
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return failed.Exited()
	}
	lasting := []error{unix.ENOENT, unix.EPERM, unix.EACCES, unix.EROFS, unix.ENODEV, unix.ENXIO, unix.ENOTTY, unix.EINVAL, errors.ErrUnsupported}
	return slices.ContainsFunc(lasting, func(target error) bool { return errors.Is(err, target) })
}

// Close removes the folder.
func (f *Folder) Close() error { return os.RemoveAll(f.dir) }

// InMemory reports whether the folder is itself on no disk.
func (f *Folder) InMemory() bool {
	var system unix.Statfs_t
	return unix.Statfs(f.dir, &system) == nil && system.Type == unix.TMPFS_MAGIC
}

// Warnings names what a worker that is root cannot give to sandboxes on this host.
func Warnings() (warnings []string) {
	f, err := OpenFolder(filepath.Join(os.TempDir(), "sandfleet-probe-"+rand.Text()))
	err = cmp.Or(err, f.NoLoop())
	if _ = f.Close(); err != nil {
		warnings = append(warnings, fmt.Sprintf("no loop device (%v): a sandbox's disk is in memory and counts against memory_mb", err))
	}
	dir := "/usr"
	if store, err := vmimages.OpenStore(); err == nil && unix.Access(store.Dir(), unix.F_OK) == nil {
		dir = store.Dir()
	}
	return append(warnings, ownerWarnings(dir)...)
}

func (f *Folder) checkRoom() error {
	var system unix.Statfs_t
	if unix.Statfs(f.dir, &system) == nil && int64(system.Bavail)*system.Bsize < leastFreeBytes {
		return fmt.Errorf("%w: free some space under %s", ErrHostFull, filepath.Dir(f.dir))
	}
	return nil
}

// Create returns the path of an empty ext4 file system with room for mb. The caller removes it.
func (f *Folder) Create(ctx context.Context, mb int64) (string, error) {
	if mb > LargestMB {
		return "", schema.Errorf(schema.CodeInvalidRequest, "limits.disk_mb is %d, and a disk holds at most %d", mb, LargestMB)
	}
	return f.Fill(func(file *os.File) error {
		if err := file.Truncate(fileBytes(mb << 20)); err != nil {
			return err
		}
		return format(ctx, file.Name())
	})
}

// Fill returns the path of a new file, with what write has put in it. The caller removes it.
func (f *Folder) Fill(write func(*os.File) error) (string, error) {
	if err := f.checkRoom(); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(f.dir, "disk-")
	if err != nil {
		return "", err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// fileBytes adds what ext4 keeps for itself: inodes, a reserve, and its first folders and tables.
func fileBytes(room int64) int64 {
	size := room + min(room/48, 16<<20) + 192<<10
	return (size + size/(inodeSpacing/inodeBytes-1)) &^ 4095
}

// format writes as little as it can. A disk does not outlive its host, so it needs no journal or spare superblock.
func format(ctx context.Context, file string) error {
	program, err := exec.LookPath("mke2fs")
	if err != nil {
		program = "/sbin/mke2fs" // an ordinary user's PATH leaves this folder out
	}
	output, err := exec.CommandContext(ctx, program, "-q", "-F", "-t", "ext4", "-T", "default", "-m", "0", "-b", "4096",
		"-i", fmt.Sprint(inodeSpacing), "-I", fmt.Sprint(inodeBytes), "-O", "^has_journal,^resize_inode,^metadata_csum,uninit_bg,sparse_super2",
		"-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0", file).CombinedOutput()
	if err != nil {
		return fmt.Errorf("make a file system (this needs the e2fsprogs package): %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

// Attach is Create and Watch, with a loop device.
func (f *Folder) Attach(ctx context.Context, mb int64) (*Disk, error) {
	path, err := f.Create(ctx, mb)
	if err != nil {
		return nil, err
	}
	defer os.Remove(path)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	// Direct, so that the host does not cache each block twice.
	loop, err := mount.SetupLoop(path, mount.LoopParams{Autoclear: true, Direct: true})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("attach a loop device: %w", err), file.Close())
	}
	return watch(file, loop), nil
}
