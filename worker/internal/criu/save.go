package criu

import (
	"cmp"
	"context"
	"errors"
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

// CRIU writes what forks share once for each. That may be this many times the limit on memory, and spareMB more.
const mostCopies, spareMB = 4, 512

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
	if saved.Held, err = tree.Programs.Share(); err != nil {
		return err
	}
	var copied int64
	for _, pid := range tree.Programs.Members() {
		copied += proc.Bytes("", strconv.Itoa(pid)+"/status", "RssAnon:")
	}
	if copied>>20 > mostCopies*saved.Held.LimitMB+spareMB {
		return sandbox.Unfit{Reason: fmt.Sprintf("its processes share so much memory that CRIU would write %d MiB", copied>>20)}
	}
	dir, err := os.MkdirTemp(scratch, "criu-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := t.write(ctx, tree, dir, options); err != nil {
		return err
	}
	if err := cmp.Or(os.Remove(filepath.Join(dir, logFile)), saved.write(dir)); err != nil {
		return err
	}
	return dump.Put(ctx, dir, to)
}

func (t *Tool) write(ctx context.Context, tree Tree, dir string, options []string) (err error) {
	// CRIU stops a tree by its freezer, and leaves that as it found it.
	leave, err := tree.Programs.Visit(tree.PID)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, leave()) }()
	argv := t.args("dump", dir, append(options, "--tree", strconv.Itoa(tree.PID), "--freeze-cgroup", tree.Programs.Freezer(),
		"--leave-running", "--skip-in-flight", "--ghost-limit", "2000M")...)
	// No caller can cut it short, which would leave its code in the programs.
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	err = thread.Run(func() error {
		network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", tree.PID))
		if err != nil {
			return err
		}
		defer network.Close()
		if err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return cmd.Run()
	})
	if err != nil {
		err = failure(ctx, "save its processes", dir, err)
	}
	return cmp.Or(tree.Programs.Freeze(context.WithoutCancel(ctx), true), err)
}
