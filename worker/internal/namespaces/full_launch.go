package namespaces

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// launch starts the agent as this process's child, with files as its descriptors.
func (f *Full) launch(ctx context.Context, plan fullPlan, shared *server, files []*os.File, from io.Reader) error {
	encoded, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	ours, theirs, err := forkserver.Pair()
	if err != nil {
		return err
	}
	defer closeFiles(ours, theirs)
	files = append(slices.Clip(files), theirs)
	fed := func() error { return nil }
	if from != nil {
		var pipe *os.File
		if pipe, fed, err = feed(ctx, from); err != nil {
			return err
		}
		files = append(files, pipe)
	}
	report := func(wanted int) ([]int, error) {
		_ = theirs.Close()
		return awaitReport(ours, wanted)
	}
	if f.host.privileged {
		err = f.launchAsRoot(string(encoded), shared, files, report)
	} else {
		err = f.launchAsUser(string(encoded), files, report)
	}
	if err = cmp.Or(fed(), err); err != nil && f.reaped != nil {
		_ = unix.PidfdSendSignal(f.agent, unix.SIGKILL, nil, 0) // it may have ended
		_ = awaitReaped(f.reaped)
		unix.Close(f.agent)
		closeFiles(f.files)
	}
	return err
}

func (f *Full) launchAsUser(plan string, files []*os.File, report func(int) ([]int, error)) (err error) {
	fds := make([]uintptr, len(files))
	for i, file := range files {
		fds[i] = file.Fd()
	}
	if f.agent, err = startAgent(selfexe.Again(), plan, fds, 0, oneID(0)); err != nil {
		return err
	}
	if f.reaped = reap(f.agent); !f.spec.Disk {
		return nil
	}
	received, err := report(1)
	if err == nil {
		f.files = os.NewFile(uintptr(received[0]), "volume")
	}
	return err
}

func (f *Full) launchAsRoot(plan string, shared *server, files []*os.File, report func(int) ([]int, error)) error {
	argv := selfexe.Again()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = roleEnv(mountRole, plan)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = files[0], files[1], files[2], files[3:]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS}
	err := thread.Run(func() error {
		// A template can enter only a pid namespace that lies beneath its own.
		if shared != nil {
			if err := unix.Setns(int(shared.pids.Fd()), unix.CLONE_NEWPID); err != nil {
				return os.NewSyscallError("setns", err)
			}
		}
		return cmd.Start()
	})
	if err != nil {
		return err
	}
	wanted := 1
	if f.spec.Disk {
		wanted++
	}
	received, err := report(wanted)
	if err != nil {
		endGroup(cmd)
		return err
	}
	_ = cmd.Wait() // it has said all in its report
	if f.agent, f.reaped = received[0], reap(received[0]); f.spec.Disk {
		f.files = os.NewFile(uintptr(received[1]), "volume")
	}
	return nil
}

// endGroup ends a mount role, and the agent that it may have made without the worker getting
// hold of it. That one is the worker's child, and unless it is reaped its fork server cannot end.
func endGroup(leader *exec.Cmd) {
	group := -leader.Process.Pid
	_ = unix.Kill(group, unix.SIGKILL)
	_ = leader.Wait()
	for {
		if _, err := unix.Wait4(group, nil, 0, nil); err != nil && err != unix.EINTR {
			return
		}
	}
}
