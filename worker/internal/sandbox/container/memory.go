package container

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/criu"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var _ sandbox.Checkpointer = (*driver)(nil)

func (d *driver) Memory(context.Context) (string, error) { return d.runtime.memory() }

func (r runtime) memory() (offer string, err error) {
	if r.kind == gVisor {
		return r.runscOffer()
	}
	if r.kind != runc {
		return "", fmt.Errorf("%s keeps no memory; use runc or gVisor", r.description)
	}
	tool, err := criu.Find()
	if err != nil {
		return "", err
	}
	return tool.Offer, nil
}

func (d *driver) Save(ctx context.Context, from sandbox.Sandbox, to snapshot.Sink) error {
	b := from.(*box)
	save := b.saveWithCRIU
	if d.runtime.kind == gVisor {
		save = b.saveWithRunsc
	}
	if err := save(ctx, to); err != nil {
		return err
	}
	return cmp.Or(b.SaveLine(ctx, to), b.platform.Save(ctx, to))
}

func (d *driver) Restore(ctx context.Context, spec sandbox.Spec, from snapshot.Source) (sandbox.Sandbox, error) {
	i, err := d.load(ctx, spec.Image)
	if err != nil {
		return nil, err
	}
	files, err := from.Open(ctx, sandbox.FilesPart)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	b := d.newBox(i, spec, d.Fault)
	disk, _ := b.diskSteps(ctx, files) // what would come after is in the memory
	var release func() error
	steps := append([]sandbox.Step{{Name: "fetch the agent's files", Do: func() (err error) {
		b.platform, release, err = d.platforms.Load(ctx, from, b.platform)
		return err
	}, Undo: func() error { return release() }}}, disk...)
	if d.runtime.kind == gVisor {
		steps = append(steps, b.runscSteps(ctx, from)...)
	} else {
		steps = append(steps, b.criuSteps(ctx, from)...)
	}
	if err := b.undo.Steps(ctx, append(steps, b.meterStep(ctx))...); err != nil {
		return nil, err
	}
	return b, nil
}
