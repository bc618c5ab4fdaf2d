package pid1

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
)

// Spawn implements agent.Spawner.
func (w *wall) Spawn(launch agent.Launch, fds [4]int) (int, <-chan agent.Death, error) {
	pid, deaths, err := w.spawn(launch, fds)
	if err == nil {
		// When memory runs out, have the kernel pick a program and not the template or the agent.
		_ = write(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"))
	}
	return pid, deaths, err
}

func (w *wall) spawn(launch agent.Launch, fds [4]int) (int, <-chan agent.Death, error) {
	c := &child{}
	var prepare func(pid int) error
	for _, fd := range w.Cgroup {
		c.add(required, "join the cgroup", unix.SYS_WRITE, uintptr(fd), pin(c, new(byte('0'))), 1)
	}
	switch {
	case w.GVisor:
		c.flags, prepare = unix.CLONE_NEWUSER, func(pid int) error { return w.mapIDs(pid, launch.Root) }
	case w.Users.nested() && launch.Root:
		c.add(required, "join the user namespace", unix.SYS_SETNS, uintptr(w.rootNS), unix.CLONE_NEWUSER)
	case w.Users.nested():
		c.add(required, "join the user namespace", unix.SYS_SETNS, uintptr(w.userNS), unix.CLONE_NEWUSER)
	}
	separate(c)
	c.add(required, "start a session", unix.SYS_SETSID)
	for target, fd := range fds[:3] {
		c.add(required, "connect its streams", unix.SYS_DUP3, uintptr(fd), uintptr(target))
	}
	if launch.Terminal != nil {
		c.add(required, "take its terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0)
	}
	if launch.Control {
		c.add(required, "connect its control socket", unix.SYS_DUP3, uintptr(fds[3]), agent.ControlFD)
	}
	if w.Users != SameUser {
		w.confine(c, launch)
	}
	if w.Sample && launch.Processes > 0 {
		limit := &unix.Rlimit{Cur: uint64(launch.Processes), Max: uint64(launch.Processes)}
		c.add(required, "limit its processes", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NPROC, pin(c, limit))
	}
	if stack := (&unix.Rlimit{}); launch.StackBytes > 0 && unix.Getrlimit(unix.RLIMIT_STACK, stack) == nil {
		stack.Cur = min(uint64(launch.StackBytes), stack.Max)
		c.add(required, "limit its stack", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_STACK, pin(c, stack))
	}
	if err := execute(c, launch); err != nil {
		c.pinned.Unpin()
		return 0, nil, err
	}

	pid, deaths, err := w.start(c, prepare)
	if failed, ok := errors.AsType[*failure](err); ok && failed.kind != required {
		reason := failed.errno.Error()
		_, _ = unix.Write(fds[2], fmt.Appendf(nil, "%.1000s: %s\n", failed.what, strings.ToUpper(reason[:1])+reason[1:]))
		return pid, deaths, nil
	}
	return pid, deaths, err
}

// confine takes the child down to a program's rights.
func (w *wall) confine(c *child, launch agent.Launch) {
	var kept uint64
	if w.AllowRoot {
		kept = syscalls.RootCapabilities
	} else {
		c.add(required, "set no-new-privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	}
	for capability := range uintptr(64) {
		kind := required
		if capability > unix.CAP_AUDIT_READ {
			kind = optional // the kernel may not know it
		}
		if kept>>capability&1 == 0 {
			c.add(kind, "drop capabilities", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
		}
	}
	if !w.Filtered {
		c.add(required, "install the seccomp filter", unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, pin(c, w.filter))
	}
	if w.Users == OneID {
		return
	}
	become(c, cmp.Or(launch.Account, &agent.Account{UID: inside(launch.Root), GID: inside(launch.Root)}))
	// The kernel clears them only on the way from root to another user.
	var held [2]unix.CapUserData
	if launch.Root {
		held[0] = unix.CapUserData{Effective: uint32(kept), Permitted: uint32(kept)}
	}
	c.add(required, "drop capabilities", unix.SYS_CAPSET, pin(c, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), pin(c, &held))
}

func become(c *child, account *agent.Account) {
	uid, gid, groups := uintptr(account.UID), uintptr(account.GID), make([]uint32, len(account.Groups)+1)
	for i, group := range account.Groups {
		groups[i] = uint32(group)
	}
	c.add(required, "set its groups", unix.SYS_SETGROUPS, uintptr(len(account.Groups)), pin(c, &groups[0]))
	c.add(required, "set the group", unix.SYS_SETRESGID, gid, gid, gid)
	c.add(required, "set the user", unix.SYS_SETRESUID, uid, uid, uid)
}

// execute adds the last steps: to enter the folder, and to try each file that the name may stand for.
func execute(c *child, launch agent.Launch) error {
	name := launch.Argv[0]
	files := []string{name}
	if !strings.Contains(name, "/") && name != "" {
		files = filepath.SplitList(cmp.Or(launch.Env["PATH"], "."))
		for i, dir := range files {
			files[i] = path.Join(dir, name)
		}
	}
	argv, err1 := syscall.SlicePtrFromStrings(launch.Argv)
	env, err2 := syscall.SlicePtrFromStrings(languages.Settings(launch.Env))
	paths, err3 := syscall.SlicePtrFromStrings(append([]string{launch.Dir}, files...))
	if errors.Join(err1, err2, err3) != nil {
		return schema.Errorf(schema.CodeInvalidRequest, "a command's arguments, variables and folder cannot hold a NUL")
	}
	c.add(asked, launch.Dir, unix.SYS_CHDIR, pin(c, paths[0]))
	for _, file := range paths[1 : 1+len(files)] {
		c.add(candidate, name, unix.SYS_EXECVE, pin(c, file), pin(c, &argv[0]), pin(c, &env[0]))
	}
	return nil
}
