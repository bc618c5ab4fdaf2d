package container

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/layer"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// full is what the host holds for a full container alone.
type full struct {
	volume disk.Volume
	loop   *disk.Disk
	// layered is set if it began with more than the image's files.
	layered bool
	index   layer.Index
	// Under runc, programs have a cgroup apart from the agent's, which it gets through handOver.
	programs *cgroup.Group
	handOver *net.UnixListener
	// Under another kernel, the agent meters them.
	sampler *agentclient.Client
}

// diskSteps returns what comes before a full container's first process, and what after. from is nil for the image alone.
func (b *box) diskSteps(ctx context.Context, from io.Reader) (steps, after []sandbox.Step) {
	kind := b.driver.runtime.kind
	if kind != virtualMachine { // a guest's ids are the host's
		steps = append(steps, sandbox.Step{Name: "claim ids", Do: func() (err error) {
			b.ids, err = ids.Range()
			return err
		}, Undo: func() error { return b.ids.Release() }})
	}
	if b.spec.Disk && b.driver.disks.NoLoop() == nil {
		steps = append(steps, sandbox.Step{Name: "make the disk", Do: func() (err error) {
			b.loop, err = b.driver.disks.Attach(ctx, b.spec.Size.DiskMB)
			return err
		}, Undo: func() error { return b.loop.Close() }})
	}
	steps = append(steps, sandbox.Step{Name: "mount the disk", Do: b.mountVolume, Undo: func() error { return unmount(b.dir) }})
	apply, after := b.layerSteps(ctx, from)
	steps = append(steps, apply...)
	if kind == runc {
		steps = append(steps, sandbox.Step{Name: "make the programs' cgroup", Do: func() (err error) {
			b.programs, err = b.driver.cgroups.NewForPrograms(b.id)
			return err
		}, Undo: func() error { return b.programs.Remove() }})
	}
	return steps, after
}

// meterStep comes once a full container's agent answers.
func (b *box) meterStep(ctx context.Context) sandbox.Step {
	if b.driver.runtime.kind == runc {
		return sandbox.Step{Name: "make the meter", Do: func() error { b.setMeter(b.programs); return nil }, Undo: b.thaw}
	}
	return sandbox.Step{Name: "reach the sampler", Do: func() (err error) {
		b.sampler, err = agentclient.Connect(ctx, b.Dial)
		b.setMeter(kernelMeter{b})
		return err
	}, Undo: func() error { b.sampler.Close(); return nil }}
}

func (b *box) fullSteps(ctx context.Context, from io.Reader) []sandbox.Step {
	steps, after := b.diskSteps(ctx, from)
	if b.driver.runtime.kind == runc {
		steps = append(steps, sandbox.Step{Name: "offer the cgroup", Do: b.offerCgroup, Undo: func() error { _ = b.handOver.Close(); return nil }})
	}
	return append(slices.Concat(steps, b.taskSteps(ctx, b.fullSpec), after), b.meterStep(ctx))
}

func (b *box) setMeter(m meter.Controller) {
	if b.meter = m; b.loop != nil {
		b.meter = b.loop.Guard(m)
	}
}

// thaw lets programs die, which under cgroup v1 the frozen cannot.
func (b *box) thaw() error {
	if b.programs != nil {
		_ = b.programs.Freeze(context.Background(), false) // fails where nothing could have frozen them
	}
	return nil
}

func (b *box) mountVolume() error {
	b.volume = disk.Volume{Dir: b.dir, SizeMB: b.spec.Size.DiskMB, Writable: b.spec.Disk, Sudo: b.spec.Root, FirstID: b.ids.ID}
	if b.loop != nil {
		b.volume.Device = b.loop.Name()
	}
	if err := os.Mkdir(b.dir, 0o700); err != nil {
		return err
	}
	err := mounting(func() error {
		if err := b.volume.Mount(b.image.Layers); err != nil {
			return err
		}
		// The runtime looks for it with the container's ids, which cannot pass the worker's folder.
		return cmp.Or(os.Mkdir(b.platformMount(), 0o755), unix.Mount(b.platform.Dir, b.platformMount(), "", unix.MS_BIND, ""))
	})
	if err != nil {
		return errors.Join(err, unmount(b.dir))
	}
	return nil
}

func (b *box) platformMount() string { return filepath.Join(b.dir, "platform") }

func (b *box) socket() string { return filepath.Join(b.dir, "cgroup.sock") }

func (b *box) offerCgroup() (err error) {
	if b.handOver, err = net.ListenUnix("unix", &net.UnixAddr{Name: b.socket()}); err != nil {
		return err
	}
	b.handOver.SetUnlinkOnClose(false)
	entrances, err := b.programs.Entrances()
	err = cmp.Or(err, b.volume.Own(b.socket(), 0), os.Chmod(b.socket(), 0o600), b.handOver.SetDeadline(time.Now().Add(5*exchangeTimeout)))
	if err != nil {
		forkserver.CloseAll(entrances)
		return errors.Join(err, b.handOver.Close())
	}
	go func() {
		defer b.handOver.Close()
		defer forkserver.CloseAll(entrances)
		_ = sendCgroup(b.handOver, entrances) // an agent that gets none says so, and ends
	}()
	return nil
}
