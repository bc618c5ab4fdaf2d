package container

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/containerd/containerd/v2/core/containers"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
)

func (d *driver) loadBlank(ctx context.Context) error {
	d.blank = &sandbox.Image{Layers: []string{filepath.Join(d.Dir, "blank")}}
	if err := blank.WriteRoot(d.blank.Layers[0]); err != nil {
		return err
	}
	return d.Load(ctx, d.blank)
}

// keepShim is the step that leaves an ended container on record until Close: the shared shim quits when it has
// no container left, and would take along one that was being created just then.
func (d *driver) keepShim(ctx context.Context) sandbox.Step {
	var keeper *box
	return sandbox.Step{Name: "start the shim", Do: func() error {
		if d.runtime.kind == virtualMachine { // each has a shim of its own
			return nil
		}
		i, err := d.load(ctx, d.blank)
		if err == nil {
			keeper, err = d.createBare(ctx, i)
		}
		if err == nil && d.runtime.kind == runc {
			d.devices, d.noDevices = cgroup.CopyDevices(keeper.first.Pid, d.run.name)
		}
		if err == nil {
			_ = keeper.Close() // its agent ends
		}
		return err
	}, Undo: func() error {
		if keeper == nil {
			return nil
		}
		if d.devices != nil {
			defer d.devices.Close()
		}
		return keeper.Destroy()
	}}
}

// newBlank makes a plain container, and so needs runc.
func (d *driver) newBlank(ctx context.Context) (*box, error) {
	i, err := d.load(ctx, d.blank)
	if err != nil {
		return nil, err
	}
	b := d.newBox(i, sandbox.Spec{Image: d.blank}, nil)
	b.blank = true
	return b, b.undo.Steps(ctx, b.plainSteps(ctx)...)
}

// Become implements blank.Sandbox.
func (b *box) Become(ctx context.Context, spec sandbox.Spec) error {
	b.spec = spec
	labelled := make(chan error, 1)
	return b.undo.Steps(ctx,
		sandbox.Step{Name: "find the image", Do: func() (err error) {
			b.image, err = b.driver.load(ctx, spec.Image)
			return err
		}},
		// No job waits for this.
		sandbox.Step{Name: "label the container", Do: func() error {
			go func() { labelled <- b.relabel() }()
			return nil
		}, Undo: func() error { return <-labelled }},
		sandbox.Step{Name: "write its accounts", Do: func() error { return scratch(b.dir).writeAccounts(b.ids.ID, b.image.accounts) }},
		sandbox.Step{Name: "swap the root", Do: b.swapRoot},
		sandbox.Step{Name: "name the runtime", Do: func() error { return blank.Begin(ctx, b.stdio.Pipes, spec.Runtime()) }},
		sandbox.Step{Name: "reach the agent", Do: func() error {
			b.Line, b.blank = sandbox.NewLine(b.stdio.Pipes), false
			return b.Await(ctx, b.stdio.errors)
		}, Undo: func() error { b.driver.spare.Refill(); return nil }})
}

func (b *box) swapRoot() (err error) {
	gone := b.first.WithHandle(func(agent uintptr) {
		err = blank.Swap(int(agent), func() (string, error) { return b.image.root, nil }, nil, "/etc/passwd", "/etc/group")
	})
	return cmp.Or(gone, err)
}

func (b *box) relabel() error {
	ctx, cancel := exchange()
	defer cancel()
	if _, err := b.driver.client.ContainerService().Update(ctx, containers.Container{ID: b.id, Labels: b.labels()}, "labels"); err != nil {
		return fmt.Errorf("label container %s: %w", b.id, err)
	}
	return nil
}
