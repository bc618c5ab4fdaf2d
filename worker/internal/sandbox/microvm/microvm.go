// Package microvm is the strongest tier: a virtual machine for each sandbox.
// It boots a guest once per image and size class, saves it with its interpreters warm, and
// restores a copy for every sandbox. Firecracker and QEMU differ only behind vmm.
package microvm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// The VMMs, as Options and results name them.
const (
	Firecracker = "firecracker"
	QEMU        = "qemu"
)

// Options are the operator's choices.
type Options struct {
	// VMM is Firecracker, which is the default, or QEMU. Its programs are found on PATH.
	VMM string
}

type driver struct {
	sandbox.Config
	vmm    vmm
	store  *vmimages.Store
	kernel guestos.Kernel
	disks  *disk.Folder
	// initFiles become the guest's init, and buildID identifies them.
	initFiles map[string]string
	buildID   func() (string, error)
	// cgroups is nil where QEMU runs for a user who has none.
	cgroups *cgroup.Tree
	// serial numbers the VMs.
	serial atomic.Uint64
	// restoring has room for one restore per CPU: more would only slow running jobs.
	restoring chan struct{}

	mu     sync.Mutex
	images map[*sandbox.Image]*image
}

// Open sweeps what an earlier run left, and finds the VMM and the guest kernel.
func Open(ctx context.Context, config sandbox.Config, options Options) (sandbox.Driver, error) {
	d := &driver{Config: config, restoring: make(chan struct{}, runtime.NumCPU()), images: map[*sandbox.Image]*image{}}
	if err := d.open(ctx, options); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *driver) open(ctx context.Context, options Options) (err error) {
	if d.vmm, err = findVMM(ctx, options); err != nil {
		return err
	}
	if err := d.sweep(); err != nil {
		return err
	}
	if err := d.keepPrograms(); err != nil {
		return fmt.Errorf("keep the VMM and the guest's init: %w", err)
	}
	if d.store, err = vmimages.OpenStore(); err != nil {
		return err
	}
	d.store.Progress = d.Log.StandardWriter(&hclog.StandardLoggerOptions{})
	d.kernel, err = guestos.OpenKernel(ctx, d.store)
	return err
}

// jailDir is a folder that each VMM may mount over.
func (d *driver) jailDir() string { return filepath.Join(d.Dir, "jail") }

// sweep kills any VMM that outlived an earlier run. A jail cannot be left, since
// it exists only in its VMM's mount namespace.
func (d *driver) sweep() (err error) {
	if err := os.MkdirAll(d.jailDir(), 0o700); err != nil {
		return err
	}
	if d.disks, err = disk.OpenFolder(filepath.Join(d.Dir, "disks")); err != nil {
		return err
	}
	d.cgroups, err = cgroup.Open("vm-" + fingerprint(d.Dir))
	if err != nil && d.Isolation() == QEMU {
		d.Log.Warn("QEMU runs with no cap on its own memory and CPU", "reason", err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("make a cgroup for the VMMs: %w", err)
	}
	return nil
}

func (d *driver) Isolation() string { return d.vmm.traits().name }

func (d *driver) Capabilities() sandbox.Capabilities {
	return sandbox.Capabilities{RealDisk: true, Owners: true, CPUShare: true, FarMeter: true}
}

func (d *driver) Close() (err error) {
	d.mu.Lock()
	images := slices.Collect(maps.Keys(d.images))
	d.mu.Unlock()
	for _, image := range images {
		err = errors.Join(err, d.Unload(image))
	}
	if d.disks != nil {
		err = errors.Join(err, d.disks.Close(), d.vmm.close(), os.RemoveAll(d.programDir()))
	}
	if d.cgroups != nil {
		err = errors.Join(err, d.cgroups.Close())
	}
	return err
}
