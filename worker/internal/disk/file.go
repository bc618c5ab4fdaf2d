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
	"sync"

	"github.com/containerd/containerd/v2/core/mount"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

const (
	// LargestMB is the most that a disk can hold.
	LargestMB = 4 << 20
	// leastFreeBytes is where the host's own disk counts as full.
	leastFreeBytes = 32 << 20
	// Each inodeSpacing of a disk has one inode of inodeBytes.
	inodeSpacing, inodeBytes = 8192, 256
)

// Folder holds the files behind one driver's disks. Each loses its name once it
// is in use, and its loop device ends with its last mount, so neither can leak.
type Folder struct {
	dir string
	// NoLoop says why this host cannot mount a disk, or returns nil.
	NoLoop func() error
}

// OpenFolder empties dir of what a crash left there.
func OpenFolder(dir string) (*Folder, error) {
	f := &Folder{dir: dir}
	f.NoLoop = sync.OnceValue(func() error {
		loop, err := f.Attach(context.Background(), 1)
		if errors.Is(err, ErrHostFull) {
			return nil // that can pass
		}
		if err != nil {
			return err
		}
		return loop.Close()
	})
	return f, errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700))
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

// ErrHostFull is wrapped by the error for a host that has no room for sandboxes' files.
var ErrHostFull = errors.New("the worker's own disk is full")

func (f *Folder) checkRoom() error {
	var system unix.Statfs_t
	if unix.Statfs(f.dir, &system) == nil && int64(system.Bavail)*system.Bsize < leastFreeBytes {
		return fmt.Errorf("%w: free some space under %s", ErrHostFull, filepath.Dir(f.dir))
	}
	return nil
}

// Guard returns a meter that fails while the host's disk is full. A program's
// writes fail then, and that must not pass for its own doing.
func (f *Folder) Guard(m meter.Controller) meter.Controller { return guarded{m, f} }

type guarded struct {
	meter.Controller
	folder *Folder
}

func (g guarded) Count(ctx context.Context) (meter.Counters, error) {
	counters, err := g.Controller.Count(ctx)
	return counters, errors.Join(err, g.folder.checkRoom())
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

// Attach is Create, for a loop device. Close it once it is mounted.
func (f *Folder) Attach(ctx context.Context, mb int64) (*os.File, error) {
	file, err := f.Create(ctx, mb)
	if err != nil {
		return nil, err
	}
	defer os.Remove(file)
	// Direct, so that the host does not cache each block twice.
	loop, err := mount.SetupLoop(file, mount.LoopParams{Autoclear: true, Direct: true})
	if err != nil {
		return nil, fmt.Errorf("attach a loop device: %w", err)
	}
	return loop, nil
}
