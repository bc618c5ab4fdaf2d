package vmimages

import (
	"os"
	"syscall"
)

// asImageRoot starts a command with mounts of its own, as the root of a user
// namespace: over all of a sandbox's ids if it keeps owners, else over the caller's.
func asImageRoot(keepsOwners bool) *syscall.SysProcAttr {
	uids := []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	gids := []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	attr := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS}
	if keepsOwners {
		uids = []syscall.SysProcIDMap{{Size: 1 << 16}}
		gids = uids
		attr.GidMappingsEnableSetgroups, attr.Credential = true, &syscall.Credential{}
	}
	attr.UidMappings, attr.GidMappings = uids, gids
	return attr
}
