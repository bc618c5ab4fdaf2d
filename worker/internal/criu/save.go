package criu

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/dump"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

const (
	// CRIU writes what forks share once for each. That may be this many times the limit on memory, and spareMB more.
	mostCopies, spareMB = 4, 512
	// It gets leastSeconds of processor time, and one more for each mbEachSecond that it is to write.
	// Vast empty mappings, which cost a program nothing, would keep it busy for hours.
	leastSeconds, mbEachSecond = 30, 50
)

// watchable is where CRIU looks for what programs watch with inotify, since an overlay cannot tell it. The likeliest come first.
var watchable = []string{"/home", "/workspace", "/tmp", "/app", "/root", "/srv", "/opt", "/var", "/usr"}

// Tree is a sandbox whose programs are frozen.
type Tree struct {
	// PID is the agent's on the host.
	PID      int
	Programs *cgroup.Group
	// Provided reports whether the host made a mount, and will do so again.
	Provided func(*mountinfo.Info) bool
}

// Save adds a tree's memory to a snapshot. It needs room for that in the folder scratch.
func (t *Tool) Save(ctx context.Context, tree Tree, scratch string, to snapshot.Sink) error {
	saved, options, err := survey(tree)
	if err != nil {
		return err
	}
	for _, folder := range watchable {
		options = append(options, "--irmap-scan-path", folder)
	}
	if saved.Held, err = tree.Programs.Share(); err != nil {
		return err
	}
	written, restored := weigh(tree)
	if written>>20 > mostCopies*saved.Held.LimitMB+spareMB || !saved.Held.Fits(restored) {
		return sandbox.Unfit{Reason: fmt.Sprintf("its processes share so much memory that their copies would take %d MiB; raise limits.memory_mb", written>>20)}
	}
	dir, err := os.MkdirTemp(scratch, "criu-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := t.write(ctx, tree, dir, options, uint64(leastSeconds+(written>>20+saved.Held.LimitMB)/mbEachSecond)); err != nil {
		return err
	}
	if err := cmp.Or(checkNames(dir, saved), os.Remove(filepath.Join(dir, logFile)), saved.write(dir)); err != nil {
		return err
	}
	return dump.Put(ctx, dir, to)
}

// weigh returns about how many bytes of the programs CRIU will write, and how many
// they will hold once restored. Only a parent and its children share pages again.
func weigh(tree Tree) (written, restored int64) {
	for _, pid := range tree.Programs.Members() {
		dir := strconv.Itoa(pid)
		held := proc.Bytes("", dir+"/status", "RssAnon:")
		written += held
		if proc.Parent(pid) != tree.PID {
			held = min(held, proc.Bytes("", dir+"/smaps_rollup", "Private_Dirty:"))
		}
		restored += held
	}
	return written, restored
}

func (t *Tool) write(ctx context.Context, tree Tree, dir string, options []string, seconds uint64) (err error) {
	// CRIU stops a tree by its freezer, and leaves that as it found it.
	leave, err := tree.Programs.Visit(tree.PID)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(leave(), err) }()
	argv := t.args("dump", dir, append(options, "--tree", strconv.Itoa(tree.PID), "--freeze-cgroup", tree.Programs.Freezer(),
		"--leave-running", "--skip-in-flight", "--ghost-limit", "2000M")...)
	// No caller can cut it short, which would leave its code in the programs.
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	err = thread.Run(func() error {
		if err := ownMounts(0); err != nil {
			return err
		}
		if err := t.lendFindings(dir); err != nil {
			return err
		}
		if err := join(tree.PID, "net"); err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		return cmp.Or(unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_CPU, &unix.Rlimit{Cur: seconds, Max: seconds}, nil), cmd.Wait())
	})
	if used := cmd.ProcessState; err != nil && used != nil && (used.UserTime()+used.SystemTime()).Seconds() > float64(seconds-1) {
		err = sandbox.Unfit{Reason: fmt.Sprintf("CRIU had not saved its processes after %d s of work", seconds)}
	} else if err != nil {
		err = failure(ctx, "save its processes", dir, err)
	}
	return cmp.Or(tree.Programs.Freeze(context.WithoutCancel(ctx), true), err)
}

// join moves this thread into some namespaces of a process. CRIU saves none that it is in itself.
func join(pid int, kinds ...string) error {
	for _, kind := range kinds {
		namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		if err != nil {
			return err
		}
		if err := cmp.Or(os.NewSyscallError("setns", unix.Setns(int(namespace.Fd()), 0)), namespace.Close()); err != nil {
			return err
		}
	}
	return nil
}
