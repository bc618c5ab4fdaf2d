package microvm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

const (
	// kernelDeadline also tells a working KVM from one that only opens.
	kernelDeadline = 15 * time.Second
	warmDeadline   = 3 * time.Minute
)

// kernelArgs must end the command line. Huge pages are off because one write to
// such a page would count as 2 MiB against the program's limit.
func kernelArgs() string { return guestos.Args() + " transparent_hugepage=never " + vminit.Args() }

// boot starts a guest, and returns when its init runs. With no runtime, that is
// all the guest does.
func (t *tier) boot(ctx context.Context, undo *sandbox.Undo, m machine, runtime *guest.Runtime, scratch string) (vm, error) {
	m.kernel, m.initramfs = t.kernel.Path, filepath.Join(scratch, "initramfs")
	defer os.Remove(m.initramfs)
	is := t.vmm.traits()
	initramfs, err := vminit.Initramfs(vminit.Config{Vsock: is.vsock, SlowExits: is.name == Firecracker && is.emulated, Runtime: runtime})
	if err == nil {
		err = initramfs.Write(m.initramfs, t.kernel)
	}
	if err != nil {
		return nil, err
	}
	v, err := t.launch(ctx, undo, m)
	if err != nil {
		return nil, err
	}
	limited, cancel := t.vmm.traits().deadline(ctx, kernelDeadline, "the guest kernel did not boot")
	defer cancel()
	err = v.child().within(limited, func() error {
		if err := v.boot(limited); err != nil {
			return err
		}
		return v.child().await(vminit.Started)
	})
	if err != nil && ctx.Err() == nil && t.Isolation() == Firecracker {
		err = unusable{err.Error(), getKVM}
	}
	return v, err
}

// warm boots the image, and returns when its templates are ready.
func (t *tier) warm(ctx context.Context, undo *sandbox.Undo, size sandbox.Size, snapshot, scratch string) (vm, error) {
	v, err := t.boot(ctx, undo, machine{size: size, dir: t.Dir, disk: t.disk, snapshot: snapshot}, &t.Runtime, scratch)
	if err != nil {
		return nil, err
	}
	ctx, cancel := t.vmm.traits().deadline(ctx, warmDeadline, "the guest's interpreters did not start")
	defer cancel()
	return v, v.child().within(ctx, func() error { return v.child().await(vminit.Ready) })
}

// save fills dir with a new snapshot.
func (t *tier) save(ctx context.Context, size sandbox.Size, dir string) (err error) {
	began := time.Now()
	t.Log.Info("booting a guest for its snapshot", "image", t.Image.Name, "memory_mb", size.MemoryMB, "cpus", size.CPUs)
	// The files must be readable by a jailed VMM, but the guest's memory layout
	// is no business of the host's other users.
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	var undo sandbox.Undo
	defer func() { err = errors.Join(err, undo.Run()) }()
	v, err := t.warm(ctx, &undo, size, dir, dir)
	if err != nil {
		return err
	}
	if err := v.child().within(ctx, func() error { return v.save(ctx) }); err != nil {
		return err
	}
	t.Log.Info("saved the snapshot", "took", time.Since(began).Round(time.Millisecond))
	return nil
}
