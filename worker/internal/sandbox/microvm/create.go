package microvm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

const restoreDeadline = 15 * time.Second

// What a VMM may use on top of its guest.
const (
	vmmMemoryMB = 256
	vmmCPUs     = 0.5
	vmmThreads  = 128
)

// box is one VM. It is a sandbox.Sandbox.
type box struct {
	vm
	undo sandbox.Undo
	// controller is served by the guest's init, above the sandbox.
	controller meter.Controller
}

// Create restores a VM. One snapshot holds both templates, and serves sandboxes with and without a disk.
func (d *driver) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	saved, err := d.snapshot(ctx, classOf(spec))
	if err != nil {
		return nil, err
	}
	select {
	case d.restoring <- struct{}{}:
		defer func() { <-d.restoring }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := d.vmm.traits().deadline(ctx, restoreDeadline, "the restored guest did not answer")
	defer cancel()
	b := &box{undo: sandbox.Undo{Fault: d.Fault}}
	if err := d.restore(ctx, b, spec, saved); err != nil {
		return nil, errors.Join(err, b.Destroy())
	}
	return b, nil
}

func (d *driver) restore(ctx context.Context, b *box, spec sandbox.Spec, saved *snapshot) (err error) {
	m := machine{size: spec.Size, dir: d.jailDir(), image: saved.image, snapshot: saved.held.Name()}
	if spec.Disk {
		err := b.undo.Step("make the disk", func() (err error) {
			m.disk, err = d.disks.Create(ctx, spec.Size.DiskMB)
			return err
		}, nil)
		if err != nil {
			return err
		}
		defer os.Remove(m.disk) // the VMM has it open by then
	}
	if b.vm, err = d.launch(ctx, &b.undo, m); err != nil {
		return err
	}
	err = b.undo.Step("restore the snapshot", func() error {
		return b.child().within(ctx, func() error { return b.vm.restore(ctx) })
	}, nil)
	if err != nil {
		return err
	}
	return d.wake(ctx, b, spec)
}

// launch starts a VMM, and caps it before it has touched any guest memory.
func (d *driver) launch(ctx context.Context, undo *sandbox.Undo, m machine) (v vm, err error) {
	var group *cgroup.Group
	if d.cgroups != nil {
		err := undo.Step("make the VMM's cgroup", func() (err error) {
			group, err = d.cgroups.New(fmt.Sprint("vm-", d.serial.Add(1)))
			return err
		}, func() error { return group.Remove() })
		if err != nil {
			return nil, err
		}
	}
	err = undo.Step("start the VMM", func() (err error) {
		v, err = d.vmm.launch(m)
		return err
	}, func() error { return v.close() })
	if err != nil || group == nil {
		return v, err
	}
	return v, undo.Step("cap the VMM", func() error {
		return v.child().within(ctx, func() error {
			return errors.Join(group.Limit(ctx, m.caps()), group.Add(v.child().cmd.Process.Pid))
		})
	}, nil)
}

func (m machine) caps() schema.Limits {
	caps := schema.Limits{MemoryMB: m.size.MemoryMB + vmmMemoryMB, CPUs: float64(m.size.CPUs) + vmmCPUs, Processes: vmmThreads}
	if m.saves() {
		caps.MemoryMB += m.size.MemoryMB // the file's pages, until they reach the disk
	}
	return caps
}

// wake has a guest that is ready make its sandbox, and connects to the meter.
func (d *driver) wake(ctx context.Context, b *box, spec sandbox.Spec) error {
	var client *agentclient.Client
	err := b.undo.Step("wake the guest", func() error {
		return b.child().within(ctx, func() error {
			conn, err := b.dial(ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			return vminit.Wake(conn, spec)
		})
	}, nil)
	if err != nil {
		return err
	}
	return b.undo.Step("reach the meter", func() error {
		err := b.child().within(ctx, func() (err error) {
			client, err = agentclient.Connect(ctx, b.dialer(vminit.ToMeter))
			return err
		})
		if err != nil && client != nil {
			client.Close()
		}
		if b.controller = client; spec.Disk {
			b.controller = d.disks.Guard(client)
		}
		return err
	}, func() error {
		if p := b.child(); p.ended() {
			// The console stays out of the log, since a job may have reached it.
			d.Log.Warn("a VMM ended before its sandbox did", "how", p.cmd.ProcessState.String())
		}
		client.Close()
		return nil
	})
}

func (b *box) dialer(to vminit.Destination) agentclient.Dialer {
	return func(ctx context.Context) (io.ReadWriteCloser, error) {
		conn, err := b.dial(ctx)
		if err != nil {
			return nil, err
		}
		if _, err := conn.Write([]byte{byte(to)}); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		return conn, nil
	}
}

func (b *box) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	return b.dialer(vminit.ToAgent)(ctx)
}

func (b *box) Meter() meter.Meter { return b.controller }

func (b *box) Freeze(ctx context.Context, frozen bool) error { return b.controller.Freeze(ctx, frozen) }

func (b *box) Destroy() error { return b.undo.Run() }
