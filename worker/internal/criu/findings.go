package criu

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// CRIU spends much of a restore probing the kernel, unless it has kept its findings in this
// file. It does so only on a tmpfs, which /run is not inside a container. There each run gets its own.
const runDir, findingsFile = "/run", "/run/criu.kdat"

func runIsInMemory() bool {
	var system unix.Statfs_t
	return unix.Statfs(runDir, &system) == nil && system.Type == unix.TMPFS_MAGIC
}

// ownMounts gives this thread a mount namespace, and any others in flags.
func ownMounts(flags int) error {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS | flags); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	unix.Umask(0o022)
	return os.NewSyscallError("mount", unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
}

// lendFindings covers /run in the thread's own mount namespace, but for the folders there that lead to needed.
func (t *Tool) lendFindings(needed ...string) error {
	if runIsInMemory() {
		return nil
	}
	kept := map[string]int{}
	for _, path := range append(needed, t.path) {
		path, _ = filepath.EvalSymlinks(path)
		rest, beneath := strings.CutPrefix(path, runDir+"/")
		name, _, _ := strings.Cut(rest, "/")
		if folder := runDir + "/" + name; beneath && kept[folder] == 0 {
			tree, err := unix.OpenTree(unix.AT_FDCWD, folder, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
			if err != nil {
				return &os.PathError{Op: "open_tree", Path: folder, Err: err}
			}
			defer unix.Close(tree)
			kept[folder] = tree
		}
	}
	if err := unix.Mount("tmpfs", runDir, "tmpfs", 0, "mode=755"); err != nil {
		return &os.PathError{Op: "mount", Path: runDir, Err: err}
	}
	for folder, tree := range kept {
		if err := cmp.Or(os.Mkdir(folder, 0o755), unix.MoveMount(tree, "", unix.AT_FDCWD, folder, unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
			return err
		}
	}
	return os.WriteFile(findingsFile, t.findings, 0o600)
}
