package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/cpu"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
)

// box is one container, and all that the host holds for it. It is a sandbox.Sandbox.
type box struct {
	sandbox.Line
	driver *driver
	image  *image
	spec   sandbox.Spec
	undo   sandbox.Undo
	// blank is set until a container that started with no image has one.
	blank bool
	// copied is set for one that came from a checkpoint.
	copied bool

	id       string
	platform *platform.Folder
	// dir is where all that it can write is mounted.
	dir   string
	ids   ids.Claim
	stdio *stdio
	// first is its first process on the host, and group the cgroup of that.
	first  *os.Process
	killed bool
	group  *cgroup.Group
	meter  meter.Meter
	full
}

// Create leaves the template to the agent, which starts the one it is asked for.
func (d *driver) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	if b, ok := d.spare.Take(ctx, spec); ok {
		return b, nil
	}
	return d.createFrom(ctx, spec, nil)
}

// createFrom starts from the image alone if from is nil.
func (d *driver) createFrom(ctx context.Context, spec sandbox.Spec, from io.Reader) (sandbox.Sandbox, error) {
	i, err := d.load(ctx, spec.Image)
	if err != nil {
		return nil, err
	}
	if b := d.copyOf(ctx, i, spec); b != nil {
		return b, nil
	}
	b, err := d.create(ctx, i, spec, from, d.Fault)
	if err != nil {
		return nil, err
	}
	d.noteDemand(i, spec)
	if spec.Image.Cached != nil && spec.Runtime().Forks() {
		d.compileLater(i)
	}
	return b, nil
}

func (d *driver) newBox(i *image, spec sandbox.Spec, fault func(step string) error) *box {
	// A dot, since cgroups named "sandfleet-" are taken for a worker's own trees.
	id := fmt.Sprintf("sandfleet.%s.%d", d.run.name[len(runPrefix):], d.made.Add(1))
	return &box{driver: d, image: i, spec: spec, id: id, dir: d.run.path(mountsDir, id), undo: sandbox.Undo{Fault: fault}, platform: i.platform.Load()}
}

func (d *driver) create(ctx context.Context, i *image, spec sandbox.Spec, from io.Reader, fault func(step string) error) (*box, error) {
	b := d.newBox(i, spec, fault)
	if d.isFull(spec) {
		return b, b.undo.Steps(ctx, b.fullSteps(ctx, from)...)
	}
	return b, b.undo.Steps(ctx, b.plainSteps(ctx)...)
}

func (b *box) taskSteps(ctx context.Context, oci func() *specs.Spec) []sandbox.Step {
	return []sandbox.Step{
		{Name: "make the pipes", Do: b.makePipes, Undo: func() error { return b.stdio.remove() }},
		{Name: "register the container", Do: func() error { return b.register(oci()) }, Undo: b.remove},
		{Name: "create the task", Do: b.createTask},
		{Name: "find the cgroup", Do: b.adopt, Undo: b.disown},
		{Name: "start the task", Do: b.start, Undo: func() error { return b.Close() }},
		{Name: "reach the agent", Do: func() error {
			if b.blank {
				return blank.Greet(ctx, b.stdio.Pipes, b.stdio.errors)
			}
			return b.Await(ctx, b.stdio.errors)
		}},
	}
}

func (b *box) plainSteps(ctx context.Context) []sandbox.Step {
	return slices.Concat(b.scratchSteps(), b.taskSteps(ctx, b.plainSpec), []sandbox.Step{{Name: "make the meter", Do: func() error {
		b.meter = &plainMeter{Group: b.group, files: scratch(b.dir)}
		return nil
	}}})
}

func (b *box) scratchSteps() []sandbox.Step {
	files := scratch(b.dir)
	return []sandbox.Step{
		{Name: "claim a uid", Do: func() (err error) {
			b.ids, err = ids.One()
			return err
		}, Undo: func() error { return b.ids.Release() }},
		{Name: "mount the scratch folders", Do: func() error { return files.create(b.ids.ID, b.image.accounts) }, Undo: files.remove},
	}
}

func (b *box) makePipes() (err error) {
	b.stdio, err = openStdio(b.driver.run.path(b.id))
	return err
}

// register skips the lease that the client's NewContainer takes: there is no
// snapshot to protect, and a lease costs two more writes and can leak.
func (b *box) register(oci *specs.Spec) error {
	d := b.driver
	spec, err1 := typeurl.MarshalAny(oci)
	runtime, err2 := d.runtime.info(d.run)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	ctx, cancel := exchange()
	defer cancel()
	_, err := d.client.ContainerService().Create(ctx, containers.Container{ID: b.id, Spec: spec, Runtime: runtime, Labels: b.labels()})
	return err
}

func (b *box) labels() map[string]string {
	labels := map[string]string{ownerLabel: b.driver.run.name}
	if stored := b.image.Stored; stored.Digest != "" {
		labels[imageLabel] = stored.Name + "@" + stored.Digest
	}
	return labels
}

func (b *box) taskRequest() *tasks.CreateTaskRequest {
	return &tasks.CreateTaskRequest{ContainerID: b.id, Stdin: b.stdio.Out.Name(), Stdout: b.stdio.In.Name(), Stderr: b.stdio.errors.Name()}
}

func (b *box) createTask() error {
	ctx, cancel := exchange()
	defer cancel()
	task, err := b.driver.client.TaskService().Create(ctx, b.taskRequest())
	if err == nil {
		b.first, err = os.FindProcess(int(task.Pid))
	}
	return err
}

func (b *box) adopt() (err error) {
	if b.group, err = groupOf(b.id, b.first.Pid, b.spec.Disk); err != nil {
		return err
	}
	return b.group.Weigh(1)
}

func (b *box) start() error {
	ctx, cancel := exchange()
	defer cancel()
	if _, err := b.driver.client.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: b.id}); err != nil {
		return err
	}
	// Kata's shim would wait there for the end of standard input.
	if b.driver.runtime.kind != virtualMachine {
		if err := b.takeStdin(ctx); err != nil {
			return err
		}
	}
	if !b.blank {
		b.Line = sandbox.NewLine(b.stdio.Pipes)
	}
	return nil
}

// takeStdin has the shim let go of standard input. After this only the worker holds
// it open, so the agent sees its end the moment that the worker dies.
func (b *box) takeStdin(ctx context.Context) error {
	_, err := b.driver.client.TaskService().CloseIO(ctx, &tasks.CloseIORequest{ContainerID: b.id, Stdin: true})
	return err
}

func (b *box) Meter() meter.Meter { return b.meter }

func (b *box) Place() cpu.Place { return cpu.Place{Group: cmp.Or(b.programs, b.group)} }

func (b *box) Freeze(ctx context.Context, frozen bool) error {
	if freezer, ok := b.meter.(meter.Freezer); ok && b.spec.Disk {
		return freezer.Freeze(ctx, frozen)
	}
	return sandbox.ErrCannotFreeze
}

func (b *box) Destroy() error { return b.undo.Run() }
