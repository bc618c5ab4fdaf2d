package container

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/typeurl/v2"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/dump"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// shareFile, beside runsc's own, holds a cgroup.Share.
const shareFile = "sandfleet.json"

func (r runtime) runscOffer() (string, error) {
	version, err := exec.Command(r.program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("ask runsc for its version: %w", err)
	}
	return fmt.Sprintln(string(version), runscFlags, proc.CPU()), nil
}

func (b *box) saveWithRunsc(ctx context.Context, to snapshot.Sink) error {
	dir, err := os.MkdirTemp(b.driver.platforms.Scratch(), "runsc-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	share, err := b.group.Share()
	encoded, _ := json.Marshal(share) // plain data always encodes
	if err := cmp.Or(err, os.WriteFile(filepath.Join(dir, shareFile), encoded, 0o600), b.runscCheckpoint(dir)); err != nil {
		return err
	}
	return dump.Put(ctx, dir, to)
}

// runscCheckpoint goes past the shim, which can pass none of runsc's own flags.
func (b *box) runscCheckpoint(dir string) error {
	d := b.driver
	// No caller can cut it short, since the sandbox would go on writing.
	cmd := exec.Command(d.runtime.program, "--root", d.run.path(d.runtime.isolation, namespace),
		"checkpoint", "--leave-running", "--compression", "none", "--image-path", dir, b.id)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var said head
	cmd.Stderr = &said
	if err := cmd.Run(); cmd.ProcessState.ExitCode() > 0 {
		return runscFailure("save", errors.New(said.String()))
	} else if err != nil {
		return fmt.Errorf("run runsc: %w", err)
	}
	return nil
}

func runscFailure(action string, err error) error {
	if strings.Contains(err.Error(), "deleted") {
		return sandbox.Unfit{Reason: "this runsc cannot " + action + " a process that holds a deleted file"}
	}
	return sandbox.Refusal(fmt.Sprintf("runsc cannot %s its processes: %.500s", action, err))
}

// restoredTaskSteps begin taskSteps for a task that is restored. That has no process until it starts.
func (b *box) restoredTaskSteps(restore func() error) []sandbox.Step {
	return []sandbox.Step{
		{Name: "make the pipes", Do: b.makePipes, Undo: func() error { return b.stdio.remove() }},
		{Name: "register the container", Do: func() error { return b.register(b.fullSpec()) }, Undo: b.remove},
		{Name: "restore the task", Do: restore},
		{Name: "find the cgroup", Do: b.adopt, Undo: b.disown},
	}
}

func (b *box) runscSteps(ctx context.Context, from snapshot.Source) []sandbox.Step {
	var share cgroup.Share
	return append(b.restoredTaskSteps(func() error { return b.restoreSession(ctx, from, &share) }),
		sandbox.Step{Name: "limit the cgroup", Do: func() error { return b.group.Expect(share) }},
		sandbox.Step{Name: "reach the agent", Do: func() (err error) {
			b.Line, err = sandbox.ResumeLine(ctx, b.stdio.Pipes, from)
			return err
		}, Undo: func() error { return b.Close() }})
}

func (b *box) restoreSession(ctx context.Context, from snapshot.Source, share *cgroup.Share) error {
	dir, err := os.MkdirTemp(b.driver.platforms.Scratch(), "runsc-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	pages, release, err := dump.Get(ctx, from, dir)
	defer release()
	encoded, _ := os.ReadFile(filepath.Join(dir, shareFile))
	err = cmp.Or(err, json.Unmarshal(encoded, share))
	for target, file := range pages {
		err = errors.Join(err, os.Remove(target), os.Symlink(file, target))
	}
	if err != nil {
		return err
	}
	return b.restoreTask(dir)
}

func (b *box) restoreTask(dir string) (err error) {
	request, options := b.taskRequest(), b.driver.runtime.options(b.driver.run)
	options.CriuImagePath = dir
	if request.Options, err = typeurl.MarshalAnyToProto(options); err != nil {
		return err
	}
	call, cancel := exchange()
	defer cancel()
	service := b.driver.client.TaskService()
	if _, err := service.Create(call, request); err != nil {
		return err
	}
	started, err := service.Start(call, &tasks.StartRequest{ContainerID: b.id})
	if err != nil && strings.Contains(err.Error(), "OCI runtime restore failed") && !strings.Contains(err.Error(), "signal") {
		return runscFailure("restore", err)
	} else if err != nil {
		return err
	}
	if b.first, err = os.FindProcess(int(started.Pid)); err != nil {
		return err
	}
	return b.takeStdin(call)
}
