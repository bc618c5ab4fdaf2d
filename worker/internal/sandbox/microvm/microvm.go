// Package microvm is the strongest tier: a virtual machine for each sandbox.
// It boots a guest once per size class, saves it with its interpreters warm, and
// restores a copy for every sandbox. Firecracker and QEMU differ only behind vmm.
package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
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

type tier struct {
	sandbox.Config
	vmm    vmm
	store  *vmimages.Store
	kernel guestos.Kernel
	disk   string
	// cgroups is nil where QEMU runs for a user who has none.
	cgroups *cgroup.Tree
	// serial numbers the VMs.
	serial atomic.Uint64
	// restoring has room for one restore per CPU: more would only slow running jobs.
	restoring chan struct{}

	// life ends at Close, and with it any boot that is under way.
	life      context.Context
	end       context.CancelFunc
	mu        sync.Mutex
	snapshots map[sandbox.Size]*snapshot
}

// Open sweeps what an earlier run left, and returns the tier once the snapshot
// for default limits exists. That takes a boot unless the store has it already.
func Open(ctx context.Context, config sandbox.Config, options Options) (sandbox.Tier, error) {
	t := &tier{Config: config, restoring: make(chan struct{}, runtime.NumCPU()), snapshots: map[sandbox.Size]*snapshot{}}
	t.life, t.end = context.WithCancel(context.Background())
	if err := t.open(ctx, options); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *tier) open(ctx context.Context, options Options) (err error) {
	if t.Root == "" {
		return errors.New("the microvm tier needs an image: run `sandfleet image build data`")
	}
	if t.vmm, err = findVMM(ctx, options); err != nil {
		return err
	}
	if err := t.sweep(); err != nil {
		return err
	}
	if t.store, err = vmimages.OpenStore(); err != nil {
		return err
	}
	t.store.Progress = t.Log.StandardWriter(&hclog.StandardLoggerOptions{})
	if t.kernel, err = guestos.OpenKernel(ctx, t.store); err != nil {
		return err
	}
	if t.disk, err = guestos.Disk(ctx, t.store, t.Image); err != nil {
		return err
	}
	_, err = t.snapshot(ctx, t.Size(schema.Limits{}))
	return err
}

// sweep kills any VMM that outlived an earlier run. Nothing else can be left: a
// jail exists only in its VMM's mount namespace.
func (t *tier) sweep() (err error) {
	if err := os.MkdirAll(t.Dir, 0o700); err != nil {
		return err
	}
	t.cgroups, err = cgroup.Open("vm-" + fingerprint(t.Dir))
	if err != nil && t.Isolation() == QEMU {
		t.Log.Warn("QEMU runs with no cap on its own memory and CPU", "reason", err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("make a cgroup for the VMMs: %w", err)
	}
	return nil
}

func (t *tier) Isolation() string { return t.vmm.traits().name }

func (t *tier) Close() (err error) {
	t.end()
	t.mu.Lock()
	snapshots := t.snapshots
	t.snapshots = map[sandbox.Size]*snapshot{}
	t.mu.Unlock()
	for _, snapshot := range snapshots {
		err = errors.Join(err, snapshot.release())
	}
	if t.cgroups != nil {
		err = errors.Join(err, t.cgroups.Close())
	}
	return err
}
