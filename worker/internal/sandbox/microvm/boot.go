package microvm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

const (
	// kernelDeadline also tells a working KVM from one that only opens.
	kernelDeadline = 15 * time.Second
	warmDeadline   = 3 * time.Minute
)

// kernelArgs must end the command line. Huge pages are off because one write to
// such a page would count as 2 MiB against the program's limit. Overcommit lets a program
// ask for more than the guest has, so that it meets its memory limit as it would on a host.
func kernelArgs() string {
	return guestos.Args() + " transparent_hugepage=never sysctl.vm.overcommit_memory=1 " + vminit.Args()
}

// boot starts a guest, and returns when its init runs. With no runtime, that is
// all the guest does.
func (d *driver) boot(ctx context.Context, undo *sandbox.Undo, m machine, runtime *languages.Runtime, scratch string) (vm, error) {
	m.kernel, m.initramfs = d.kernel.Path, filepath.Join(scratch, "initramfs")
	defer os.Remove(m.initramfs)
	is := d.vmm.traits()
	initramfs, err := vminit.Initramfs(d.initFiles, vminit.Config{Vsock: is.vsock, SlowExits: is.name == Firecracker && is.emulated, Runtime: runtime})
	if err == nil {
		err = initramfs.Write(m.initramfs, d.kernel)
	}
	if err != nil {
		return nil, err
	}
	v, err := d.launch(ctx, undo, m)
	if err != nil {
		return nil, err
	}
	limited, cancel := d.vmm.traits().deadline(ctx, kernelDeadline, "the guest kernel did not boot")
	defer cancel()
	err = v.child().within(limited, func() error {
		if err := v.boot(limited); err != nil {
			return err
		}
		return v.child().await(vminit.Started)
	})
	if err != nil && ctx.Err() == nil && d.Isolation() == Firecracker {
		err = unusable{err.Error(), getKVM}
	}
	return v, err
}

func (d *driver) machine(size sandbox.Size, image string) machine {
	return machine{size: size, dir: d.jailDir(), image: image}
}

// warm boots the image, and returns when its templates are ready.
func (d *driver) warm(ctx context.Context, undo *sandbox.Undo, c class, m machine, scratch string) (vm, error) {
	v, err := d.boot(ctx, undo, m, &c.image.Runtime, scratch)
	if err != nil {
		return nil, err
	}
	ctx, cancel := d.vmm.traits().deadline(ctx, warmDeadline, "the guest's interpreters did not start")
	defer cancel()
	return v, v.child().within(ctx, func() error { return v.child().await(vminit.Ready) })
}

// save fills dir with a new snapshot.
func (d *driver) save(ctx context.Context, c class, image, dir string) (err error) {
	began := time.Now()
	d.Log.Info("booting a guest for its snapshot", "image", c.image.Stored.Name, "memory_mb", c.size.MemoryMB, "cpus", c.size.CPUs)
	// The files must be readable by a jailed VMM, but the guest's memory layout
	// is no business of the host's other users.
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	var undo sandbox.Undo
	defer func() { err = errors.Join(err, undo.Run()) }()
	v, err := d.warm(ctx, &undo, c, d.machine(c.size, image).in(dir), dir)
	if err != nil {
		return err
	}
	if err := v.child().within(ctx, func() error { return v.save(ctx) }); err != nil {
		return err
	}
	d.Log.Info("saved the snapshot", "took", time.Since(began).Round(time.Millisecond))
	return nil
}
