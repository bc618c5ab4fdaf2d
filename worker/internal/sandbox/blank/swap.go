package blank

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// landing is where the image's root is put together, inside the blank one.
const landing = "/sys"

// Swap gives a blank sandbox an image's root, which takes the host's root. agent is a pidfd.
//
// Both functions are called on a thread of their own. mount returns where that thread sees the
// image. finish may be nil, and has the sandbox's view. The mounts that every sandbox has go along, and
// so do those in kept. In every image all of these are real files or folders, so no link can steer them.
func Swap(agent int, mount func() (root string, err error), finish func() error, kept ...string) error {
	return thread.Run(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		root, err := mount()
		if err != nil {
			return err
		}
		if err := land(root, agent); err != nil {
			return err
		}
		for _, path := range append(kept, "/dev", "/proc", "/tmp", languages.Home, languages.PlatformDir) {
			if err := unix.Mount(path, landing+path, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
				return fmt.Errorf("mount %s in the image: %w", path, err)
			}
		}
		if err := pivot(); err != nil || finish == nil {
			return err
		}
		return finish()
	})
}

// land moves the thread into the sandbox's mount namespace, with a sealed copy of root.
func land(root string, agent int) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, root, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("open_tree", err)
	}
	defer unix.Close(tree)
	sealed := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &sealed); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	if err := unix.Setns(agent, unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("setns", err)
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(tree, "", unix.AT_FDCWD, landing, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// pivot changes the agent's root too, as it does that of any process which had the old one.
func pivot() error {
	if err := unix.Chdir(landing); err != nil {
		return os.NewSyscallError("chdir", err)
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return os.NewSyscallError("umount", unix.Unmount(".", unix.MNT_DETACH))
}
