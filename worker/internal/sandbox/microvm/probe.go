package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Probe boots the real guest kernel, downloading it if need be: some hosts have a
// /dev/kvm that opens but cannot run one. It needs no image.
func Probe(ctx context.Context, options Options) sandbox.Probe {
	d := &driver{}
	err := d.tryBoot(ctx, options)
	if known, ok := errors.AsType[unusable](err); ok {
		return sandbox.Probe{Reason: known.reason, Fix: known.fix}
	}
	if err != nil {
		return sandbox.Probe{Reason: err.Error(), Fix: "see docs/microvm.md for what the host needs"}
	}
	probe := sandbox.Probe{Usable: true, Reason: fmt.Sprintf("%s boots Linux %s", d.vmm.traits().version, d.kernel.Release)}
	if d.Isolation() == QEMU {
		probe.Warnings = []string{"QEMU's emulation is for development: it is slow, and not a security boundary"}
	}
	return probe
}

func (d *driver) tryBoot(ctx context.Context, options Options) (err error) {
	if d.vmm, err = findVMM(ctx, options); err != nil {
		return err
	}
	if d.store, err = vmimages.OpenStore(); err != nil {
		return err
	}
	if d.kernel, err = guestos.OpenKernel(ctx, d.store); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "sandfleet-probe-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	d.Dir = scratch
	defer d.vmm.close()
	m := d.machine(sandbox.Size{MemoryMB: reserveMB, CPUs: 1}, "")
	if err := errors.Join(os.Mkdir(m.dir, 0o700), d.keepPrograms()); err != nil {
		return err
	}
	var undo sandbox.Undo
	_, err = d.boot(ctx, &undo, m, nil, scratch)
	return errors.Join(err, undo.Run())
}
