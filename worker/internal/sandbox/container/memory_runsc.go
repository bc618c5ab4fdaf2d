package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/typeurl/v2"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/dump"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func (r runtime) runscOffer() (string, error) {
	version, err := exec.Command(r.program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("ask runsc for its version: %w", err)
	}
	return fmt.Sprintln(string(version), runscFlags, proc.CPU()), nil
}

// saveWithRunsc goes past the shim, which can pass none of runsc's own flags.
func (b *box) saveWithRunsc(ctx context.Context, to snapshot.Sink) error {
	d := b.driver
	dir, err := os.MkdirTemp(d.platforms.Scratch(), "runsc-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// No caller can cut it short, since the sandbox would go on writing.
	cmd := exec.Command(d.runtime.program, "--root", d.run.path(d.runtime.isolation, namespace),
		"checkpoint", "--leave-running", "--compression", "none", "--image-path", dir, b.id)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var said head
	cmd.Stderr = &said
	if err := cmd.Run(); err != nil {
		return runscFailure("save", fmt.Errorf("%s (%w)", said.String(), err))
	}
	return dump.Put(ctx, dir, to)
}

func runscFailure(action string, err error) error {
	switch words := err.Error(); {
	case strings.Contains(words, "no space left"):
		return fmt.Errorf("runsc cannot %s the sandbox: %w", action, err)
	case strings.Contains(words, "deleted"):
		return sandbox.Unfit{Reason: "this runsc cannot " + action + " a process that holds a deleted file"}
	default:
		return sandbox.Unfit{Reason: fmt.Sprintf("runsc cannot %s its processes: %.500s", action, words)}
	}
}

// runscSteps are taskSteps for a task that is restored. That has no process until it starts.
func (b *box) runscSteps(ctx context.Context, from snapshot.Source) []sandbox.Step {
	return []sandbox.Step{
		{Name: "make the pipes", Do: b.makePipes, Undo: func() error { return b.stdio.remove() }},
		{Name: "register the container", Do: func() error { return b.register(b.fullSpec()) }, Undo: b.remove},
		{Name: "restore the task", Do: func() error { return b.restoreTask(ctx, from) }},
		{Name: "find the cgroup", Do: b.adopt, Undo: b.disown},
		{Name: "reach the agent", Do: func() (err error) {
			b.Line, err = sandbox.ResumeLine(ctx, b.stdio.Pipes, from)
			return err
		}, Undo: func() error { return b.Close() }},
	}
}

func (b *box) restoreTask(ctx context.Context, from snapshot.Source) error {
	dir, err := os.MkdirTemp(b.driver.platforms.Scratch(), "runsc-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	pages, release, err := dump.Get(ctx, from, dir)
	defer release()
	for target, file := range pages {
		err = errors.Join(err, os.Remove(target), os.Symlink(file, target))
	}
	request, options := b.taskRequest(), b.driver.runtime.options(b.driver.run)
	options.CriuImagePath = dir
	if err == nil {
		request.Options, err = typeurl.MarshalAnyToProto(options)
	}
	if err != nil {
		return err
	}
	call, cancel := exchange()
	defer cancel()
	service := b.driver.client.TaskService()
	if _, err := service.Create(call, request); err != nil {
		return err
	}
	started, err := service.Start(call, &tasks.StartRequest{ContainerID: b.id})
	if err != nil {
		return cmp.Or(call.Err(), runscFailure("restore", err))
	}
	if b.first, err = os.FindProcess(int(started.Pid)); err != nil {
		return err
	}
	return b.takeStdin(call)
}
