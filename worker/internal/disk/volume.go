package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// Volume is the one file system that holds all that a sandbox writes, so that
// it has one quota. The sandbox's root is put together in a folder of it.
//
// Its methods mount, and change the working folder. Call them in a process of
// their own, or on a thread that shares neither its working folder nor its end.
type Volume struct {
	// Dir is where it is mounted. One unmount of that frees everything.
	Dir string
	// Device holds an empty ext4 file system. Without one, the volume is a tmpfs of SizeMB.
	Device string
	SizeMB int64
	// Writable is set if the whole root is, and not just its scratch folders.
	Writable bool
	// Sudo has the kernel honour setuid bits.
	Sudo bool
	// FirstID starts the sandbox's range of ids. Unshifted is set where there is
	// no range, and everything belongs to the one id of an ordinary user.
	FirstID   int
	Unshifted bool
	// Users, if set, is what Shifting returned, which saves Overlay a fork.
	Users *os.File `json:"-"`
}

// The names of a volume's overlays: the image, or with none the host's /usr.
const (
	ImageOverlay = "image"
	UsrOverlay   = "usr"
)

// Bind is a folder of a volume, and where the sandbox is to see it.
type Bind struct{ Source, Target string }

// Root is the folder that becomes the sandbox's root.
func (v Volume) Root() string { return v.path("root") }

// Shm is the folder that becomes its /dev/shm.
func (v Volume) Shm() string { return v.path("shm") }

// Open returns the volume's top folder, without the mounts beneath it. It keeps the volume until it is closed.
func (v Volume) Open() (int, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, v.Dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	return fd, os.NewSyscallError("open_tree", err)
}

func (v Volume) path(elements ...string) string {
	return filepath.Join(v.Dir, filepath.Join(elements...))
}

// Binds lists what the caller must mount on the root, once it has its /dev.
func (v Volume) Binds() []Bind {
	if v.Writable {
		return []Bind{{v.Shm(), "/dev/shm"}}
	}
	return []Bind{{v.Shm(), "/dev/shm"}, {v.path("home"), languages.Home}, {v.path("tmp"), "/tmp"}}
}

func (v Volume) flags() uintptr {
	if v.Sudo {
		return unix.MS_NODEV
	}
	return unix.MS_NODEV | unix.MS_NOSUID
}

// Mount mounts the volume, and the layers at Root. With no layers, Root is an empty folder.
func (v Volume) Mount(layers []string) error {
	source, kind, options := v.Device, "ext4", "noinit_itable,nobarrier,discard,errors=continue"
	if v.Device == "" {
		source, kind, options = "tmpfs", "tmpfs", fmt.Sprintf("size=%dm,nr_inodes=500k", v.SizeMB)
	}
	if err := unix.Mount(source, v.Dir, kind, v.flags()|unix.MS_NOATIME, options); err != nil {
		return fmt.Errorf("mount the sandbox's %s: %w", kind, err)
	}
	// No user of the host may pass, since programs make setuid files in here.
	err := cmp.Or(v.set(v.Dir, 0, 0o700), v.folder(v.Root(), 0, 0o755))
	if err != nil {
		return err
	}
	if len(layers) > 0 {
		err = v.Overlay(ImageOverlay, layers, v.Root())
	} else {
		err = unix.Mount(v.Root(), v.Root(), "", unix.MS_BIND, "")
	}
	if err != nil {
		return err
	}
	return v.furnish()
}

// furnish gives the user its folders, which an image that lost its owners lacks.
func (v Volume) furnish() error {
	home, tmp := v.path("home"), v.path("tmp")
	if v.Writable {
		home, tmp = v.Root()+languages.Home, v.Root()+"/tmp"
	}
	const open = fs.ModeSticky | 0o777
	return cmp.Or(v.folder(v.Shm(), 0, open), v.folder(tmp, 0, open), v.folder(home, ids.User, 0o755))
}

// folder makes a folder if it is missing, and gives it an owner inside the sandbox and a mode.
func (v Volume) folder(path string, owner int, mode fs.FileMode) error {
	return cmp.Or(os.MkdirAll(path, 0o755), v.set(path, owner, mode))
}

func (v Volume) set(path string, owner int, mode fs.FileMode) error {
	return cmp.Or(v.Own(path, owner), os.Chmod(path, mode))
}

// Own gives a file to an id inside the sandbox.
func (v Volume) Own(path string, owner int) error {
	if v.Unshifted {
		return nil
	}
	id := v.FirstID + ids.Root + owner
	return os.Lchown(path, id, id)
}

// Upper is the folder that holds the changes to the overlay of that name.
func (v Volume) Upper(name string) string { return v.path(name, "upper") }

// Shifting returns the user namespace that maps the layers' owners, or nil where the kernel cannot.
func (v Volume) Shifting() *os.File {
	users, _ := shifting(v.FirstID + ids.Root)
	return users
}

// Overlay mounts layers, lowest first, at target. Their owners become the sandbox's
// own ids where the kernel can do that; elsewhere its root cannot change their files.
func (v Volume) Overlay(name string, layers []string, target string) error {
	if err := cmp.Or(v.folder(v.Upper(name), 0, 0o755), os.Mkdir(v.path(name, "work"), 0o700)); err != nil {
		return err
	}
	users := v.Users
	if users == nil && !v.Unshifted {
		users = v.Shifting()
		defer users.Close()
	}
	lower, release, err := stack(v.path(name), layers, users)
	defer release()
	if err != nil {
		return err
	}
	options, flags := lower, v.flags()|unix.MS_RDONLY
	if v.Writable {
		// Volatile, since a sync could not make the disk outlive its host.
		options, flags = lower+",upperdir=upper,workdir=work,volatile", v.flags()
	}
	if v.Unshifted {
		options += ",userxattr"
	} else {
		// These keep each change whole in the upper folder, as an image's layer has it.
		options += ",redirect_dir=off,metacopy=off,index=off"
		// Files then have their folders' device, by which CRIU finds what inotify watches.
		options += ",xino=on"
	}
	return overlay(v.path(name), target, flags, options)
}

// ReadOnly shows layers, lowest first, at target, with the owners that they have
// on the host. It needs an empty folder, and is to be called as a Volume's methods are.
func ReadOnly(layers []string, target, scratch string) error {
	if len(layers) == 1 {
		if err := unix.Mount(layers[0], target, "", unix.MS_BIND, ""); err != nil {
			return &os.PathError{Op: "bind", Path: layers[0], Err: err}
		}
		return unix.MountSetattr(unix.AT_FDCWD, target, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV})
	}
	lower, _, err := stack(scratch, layers, nil)
	if err != nil {
		return err
	}
	return overlay(scratch, target, unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, lower)
}

func overlay(dir, target string, flags uintptr, options string) error {
	if err := errors.Join(unix.Chdir(dir), unix.Mount("overlay", target, "overlay", flags, options), unix.Chdir("/")); err != nil {
		return fmt.Errorf("mount an overlay: %w", err)
	}
	return nil
}
