package namespaces

import (
	"cmp"
	"context"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
)

// newBlank is for a Host that is root, and has cgroups.
func (h *Host) newBlank(ctx context.Context) (*Full, error) {
	spec := sandbox.Spec{Image: &sandbox.Image{}, Size: sandbox.Size{DiskMB: schema.DefaultLimits().DiskMB}}
	f := &Full{host: h, spec: spec, blank: true}
	_, err := f.create(ctx,
		sandbox.Step{Name: "start the agent", Do: func() error { return f.start(ctx, nil) }, Undo: f.end},
		sandbox.Step{Name: "map its ids", Do: func() error {
			f.volume.Users = f.volume.Shifting()
			return nil
		}, Undo: func() error { closeFiles(f.volume.Users); return nil }})
	return f, err
}

// Become implements blank.Sandbox.
func (f *Full) Become(ctx context.Context, spec sandbox.Spec) error {
	f.spec = spec
	return f.undo.Steps(ctx,
		sandbox.Step{Name: "swap the root", Do: func() error { return blank.Swap(f.agent, f.mountImage, f.resize) }},
		sandbox.Step{Name: "name the runtime", Do: func() error { return blank.Begin(ctx, f.pipes, spec.Runtime()) }},
		sandbox.Step{Name: "reach the agent", Do: func() error {
			f.Line, f.blank = sandbox.NewLine(f.pipes), false
			return f.Await(ctx, f.stderr)
		}, Undo: func() error { f.host.spare.Refill(); return nil }})
}

// mountImage moves the calling thread to mounts of its own.
func (f *Full) mountImage() (root string, err error) {
	b := &builder{}
	b.do("make a mount namespace", func() error { return unix.Unshare(unix.CLONE_NEWNS) })
	b.openWorkbench()
	b.folder(f.volume.Root())
	b.do("mount the image", func() error { return f.volume.Overlay(disk.ImageOverlay, f.spec.Image.Layers, f.volume.Root()) })
	return f.volume.Root(), b.err
}

// resize sets the quota of the scratch folders, from among the sandbox's mounts.
func (f *Full) resize() error {
	scratch, err := unix.Fspick(unix.AT_FDCWD, "/tmp", unix.FSPICK_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("fspick", err)
	}
	defer unix.Close(scratch)
	return cmp.Or(unix.FsconfigSetString(scratch, "size", strconv.FormatInt(f.spec.Size.DiskMB<<20, 10)), unix.FsconfigReconfigure(scratch))
}
