package container

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/typeurl/v2"

	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// box is one container, and all that the host holds for it.
type box struct {
	*tier
	id         string
	uid        int
	releaseUID func() error
	disk       disk
	stdio      *stdio
	first      *os.Process
	killed     bool
	meter      *meter
}

// Create leaves the template to the runner, which starts the one it is asked for.
func (t *tier) Create(ctx context.Context, _ sandbox.Size, _ guest.Template) (sandbox.Sandbox, error) {
	return t.create(ctx, t.Fault)
}

func (t *tier) create(ctx context.Context, fault func(step string) error) (sandbox.Sandbox, error) {
	// A dot, since cgroups named "sandfleet-" are taken for a worker's own trees.
	id := fmt.Sprintf("sandfleet.%s.%d", t.lair.name[len(lairPrefix):], t.made.Add(1))
	b := &box{tier: t, id: id, disk: disk(t.lair.path(disksDir, id))}
	undo := &sandbox.Undo{Fault: fault}
	for _, step := range []struct {
		name     string
		do, undo func() error
	}{
		{"reserve a uid", b.reserveUID, func() error { return b.releaseUID() }},
		{"mount the disk", func() error { return b.disk.create(b.uid, t.blueprint.accounts) }, b.disk.remove},
		{"make the pipes", b.makePipes, func() error { return b.stdio.remove() }},
		{"register the container", b.register, b.remove},
		{"create the task", b.createTask, nil},
		{"find the cgroup", b.adopt, b.disown},
		{"start the task", b.start, nil},
	} {
		err := ctx.Err()
		if err == nil {
			err = undo.Step(step.name, step.do, step.undo)
		}
		if err != nil {
			return sandbox.Sandbox{}, errors.Join(err, undo.Run())
		}
	}
	return sandbox.Sandbox{Conn: b.stdio, Meter: b.meter, Destroy: undo.Run}, nil
}

func (b *box) reserveUID() (err error) {
	b.uid, b.releaseUID, err = reserveUID()
	return err
}

func (b *box) makePipes() (err error) {
	b.stdio, err = openStdio(b.lair.path(b.id))
	return err
}

// register skips the lease that the client's NewContainer takes: there is no
// snapshot to protect, and a lease costs two more writes and can leak.
func (b *box) register() error {
	spec, err1 := typeurl.MarshalAny(b.blueprint.spec(b.id, b.uid, b.disk))
	runtime, err2 := b.runtime.info(b.lair.runcState())
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	ctx, cancel := exchange()
	defer cancel()
	_, err := b.client.ContainerService().Create(ctx, containers.Container{
		ID: b.id, Spec: spec, Runtime: runtime,
		Labels: map[string]string{ownerLabel: b.lair.name, imageLabel: b.Image.Name + "@" + b.Image.Digest},
	})
	return err
}

func (b *box) createTask() error {
	ctx, cancel := exchange()
	defer cancel()
	task, err := b.client.TaskService().Create(ctx, &tasks.CreateTaskRequest{
		ContainerID: b.id, Stdin: b.stdio.out.Name(), Stdout: b.stdio.in.Name(), Stderr: b.stdio.errors.Name(),
	})
	if err == nil {
		b.first, err = os.FindProcess(int(task.Pid))
	}
	return err
}

func (b *box) adopt() error {
	group, err := groupOf(b.id, b.first.Pid)
	b.meter = &meter{Group: group, disk: b.disk}
	return err
}

func (b *box) start() error {
	ctx, cancel := exchange()
	defer cancel()
	if _, err := b.client.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: b.id}); err != nil {
		return err
	}
	// The shim holds standard input open until told not to. After this only the
	// worker does, so the runner sees its end the moment that the worker dies.
	_, err := b.client.TaskService().CloseIO(ctx, &tasks.CloseIORequest{ContainerID: b.id, Stdin: true})
	return err
}
