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
	"github.com/sandfleet/sandfleet/worker/internal/disk"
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

// Create restores a VM. One snapshot holds both templates, and serves sandboxes with and without a disk.
func (d *driver) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	return d.create(ctx, spec, nil)
}

// create starts from the image alone if files is nil.
func (d *driver) create(ctx context.Context, spec sandbox.Spec, files io.Reader) (sandbox.Sandbox, error) {
	saved, err := d.snapshot(ctx, classOf(spec))
	if err != nil {
		return nil, err
	}
	b := d.newBox(spec)
	m := d.machine(spec.Size, saved.image.path).in(saved.dir)
	if spec.Disk {
		err = b.undo.Step("make the disk", func() (err error) {
			m.disk, err = d.disks.Create(ctx, spec.Size.DiskMB)
			return err
		}, nil)
	}
	if err == nil {
		err = d.restore(ctx, b, m, describe(m, saved.image), func(conn io.ReadWriter) error { return vminit.Wake(conn, spec, files != nil) })
	}
	if err == nil && files != nil {
		err = b.importFiles(ctx, files)
	}
	if err == nil {
		err = d.reachMeter(ctx, b)
	}
	if err != nil {
		return nil, errors.Join(err, b.Destroy())
	}
	return b, nil
}

// restore starts a saved guest, and takes over the machine's disk. greet speaks on the first connection.
func (d *driver) restore(ctx context.Context, b *box, m machine, about description, greet func(io.ReadWriter) error) (err error) {
	if m.disk != "" {
		defer os.Remove(m.disk) // the VMM has it open by then
		err := b.undo.Step("open the VM's files", func() (err error) {
			b.backing, err = openBacking(m, about)
			return err
		}, func() error { return b.backing.close() })
		if err == nil {
			err = b.undo.Step("watch the disk", func() (err error) {
				b.disk, err = disk.Watch(m.disk)
				return err
			}, func() error { return b.disk.Close() })
		}
		if err != nil {
			return err
		}
		if d.disks.InMemory() {
			m.diskInMemoryMB = b.backing.diskBytes >> 20
		}
	}
	select {
	case d.restoring <- struct{}{}:
		defer func() { <-d.restoring }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := d.vmm.traits().deadline(ctx, restoreDeadline, "the restored guest did not answer")
	defer cancel()
	if b.vm, err = d.launch(ctx, &b.undo, m); err != nil {
		return err
	}
	err = b.undo.Step("restore the snapshot", func() error {
		return b.child().within(ctx, func() error { return b.restore(ctx) })
	}, nil)
	if err != nil {
		return err
	}
	b.child().used.Store(m.used)
	return b.undo.Step("wake the guest", func() error {
		return b.child().within(ctx, func() error { return b.converse(ctx, greet) })
	}, nil)
}

// launch starts a VMM, and caps it before it has touched any guest memory.
func (d *driver) launch(ctx context.Context, undo *sandbox.Undo, m machine) (v vm, err error) {
	var group *cgroup.Group
	if d.cgroups != nil {
		err := undo.Step("make the VMM's cgroup", func() (err error) {
			group, err = d.cgroups.New(fmt.Sprint(groupPrefix, d.serial.Add(1)))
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
	caps := schema.Limits{MemoryMB: m.size.MemoryMB + m.diskInMemoryMB + vmmMemoryMB, CPUs: float64(m.size.CPUs) + vmmCPUs, Processes: vmmThreads}
	if m.saves() {
		caps.MemoryMB += m.size.MemoryMB // the file's pages, until they reach the disk
	}
	return caps
}

func (d *driver) reachMeter(ctx context.Context, b *box) error {
	ctx, cancel := b.traits.deadline(ctx, restoreDeadline, "the restored guest did not answer")
	defer cancel()
	var client *agentclient.Client
	return b.undo.Step("reach the meter", func() error {
		err := b.child().within(ctx, func() (err error) {
			client, err = agentclient.Connect(ctx, b.dialer(vminit.ToMeter))
			return err
		})
		if err != nil && client != nil {
			client.Close()
		}
		b.child().used.Store(true)
		if b.controller = client; b.backing != nil {
			b.controller = b.disk.Guard(client)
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
