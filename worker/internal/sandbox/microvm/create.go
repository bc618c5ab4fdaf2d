package microvm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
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

// Create restores a VM. One snapshot holds both templates.
func (t *tier) Create(ctx context.Context, size sandbox.Size, template guest.Template) (sandbox.Sandbox, error) {
	dir, err := t.snapshot(ctx, size)
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	select {
	case t.restoring <- struct{}{}:
		defer func() { <-t.restoring }()
	case <-ctx.Done():
		return sandbox.Sandbox{}, ctx.Err()
	}
	ctx, cancel := t.vmm.traits().deadline(ctx, restoreDeadline, "the restored guest did not answer")
	defer cancel()
	undo := &sandbox.Undo{Fault: t.Fault}
	var conn net.Conn
	v, err := t.launch(ctx, undo, machine{size: size, dir: t.Dir, disk: t.disk, snapshot: dir})
	if err == nil {
		err = undo.Step("restore the snapshot", func() error {
			return v.child().within(ctx, func() error { return v.restore(ctx) })
		}, nil)
	}
	if err == nil {
		conn, err = wake(ctx, undo, v, template)
	}
	if err != nil {
		return sandbox.Sandbox{}, errors.Join(err, undo.Run())
	}
	return sandbox.Sandbox{Conn: conn, Destroy: sync.OnceValue(func() error {
		if p := v.child(); p.ended() {
			// The console stays out of the log, since a job may have reached it.
			t.Log.Warn("a VMM ended before its sandbox did", "how", p.cmd.ProcessState.String())
		}
		return undo.Run()
	})}, nil
}

// launch starts a VMM, and caps it before it has touched any guest memory.
func (t *tier) launch(ctx context.Context, undo *sandbox.Undo, m machine) (v vm, err error) {
	var group *cgroup.Group
	if t.cgroups != nil {
		err := undo.Step("make the VMM's cgroup", func() (err error) {
			group, err = t.cgroups.New(fmt.Sprint("vm-", t.serial.Add(1)))
			return err
		}, func() error { return group.Remove() })
		if err != nil {
			return nil, err
		}
	}
	err = undo.Step("start the VMM", func() (err error) {
		v, err = t.vmm.launch(m)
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

// wake connects to a guest that is ready, and returns the way to its runner.
func wake(ctx context.Context, undo *sandbox.Undo, v vm, template guest.Template) (conn net.Conn, err error) {
	err = undo.Step("connect to the guest", func() error {
		return v.child().within(ctx, func() (err error) {
			conn, err = v.dial(ctx)
			return err
		})
	}, func() error {
		conn.Close() // its user may have done so
		return nil
	})
	if err != nil {
		if conn != nil {
			conn.Close()
		}
		return nil, err
	}
	return conn, undo.Step("wake the guest", func() error {
		return v.child().within(ctx, func() error { return vminit.Wake(conn, template) })
	}, nil)
}
