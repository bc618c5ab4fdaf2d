package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/ids"
)

// stack gives each layer a short name in dir, since a mount's options must fit in
// a page, and returns the lowerdir option. users, if given, shifts the layers' owners.
// Call release once the overlay is mounted.
func stack(dir string, layers []string, users *os.File) (option string, release func(), err error) {
	// An overlay with no upper folder wants two lower ones.
	names, mounts := []string{"empty"}, []string{}
	release = func() {
		for _, path := range mounts {
			_ = unix.Unmount(path, unix.MNT_DETACH) // or it goes with the volume
		}
	}
	err = os.Mkdir(filepath.Join(dir, names[0]), 0o755)
	for i := 0; i < len(layers) && err == nil; i++ {
		path := filepath.Join(dir, strconv.Itoa(i))
		names = append(names, filepath.Base(path))
		if users != nil && shift(layers[i], path, users) == nil {
			mounts = append(mounts, path)
		} else {
			err = os.Symlink(layers[i], path)
		}
	}
	slices.Reverse(names)
	return "lowerdir=" + strings.Join(names, ":"), release, err
}

// shifting returns a user namespace that maps a sandbox's ids, from its root's.
func shifting(root int) (*os.File, error) {
	if !shiftsLayers() {
		return nil, errors.New("that needs Linux 5.19")
	}
	mapping := fmt.Sprintf("0:%d:%d", root, ids.Count)
	return mount.GetUsernsFD(mapping, mapping)
}

func shiftsLayers() bool {
	var host unix.Utsname
	version := make([]int, 2)
	_ = unix.Uname(&host)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(host.Release[:]), "%d.%d", &version[0], &version[1])
	return slices.Compare(version, []int{5, 19}) >= 0
}

func shift(layer, target string, users *os.File) error {
	tree, err := shifted(layer, users)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := os.Mkdir(target, 0o700); err != nil {
		return err
	}
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return errors.Join(err, os.Remove(target))
	}
	return nil
}

func shifted(layer string, users *os.File) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, layer, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return 0, err
	}
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE, Userns_fd: uint64(users.Fd())}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, attributes); err != nil {
		unix.Close(tree)
		return 0, fmt.Errorf("its file system has no id-mapped mounts: %w", err)
	}
	return tree, nil
}

// ownerWarnings says so if a sandbox's root could not change the files under dir.
func ownerWarnings(dir string) []string {
	users, err := shifting(ids.Root)
	if err == nil {
		defer users.Close()
		var tree int
		if tree, err = shifted(dir, users); err == nil {
			unix.Close(tree)
			return nil
		}
	}
	return []string{fmt.Sprintf("the owners of the files in %s cannot be mapped into sandboxes (%v): "+
		"root can add files to / but not change those, and sudo and apt-get do not work", dir, err)}
}
