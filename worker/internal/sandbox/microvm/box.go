package microvm

import (
	"context"
	"errors"

	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/layer"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

// box is one VM. It is a sandbox.Sandbox.
type box struct {
	vm
	traits traits
	spec   sandbox.Spec
	undo   sandbox.Undo
	// controller is served by the guest's init, above the sandbox.
	controller meter.Controller
	// backing is nil for a sandbox without a disk, which cannot be saved.
	backing  *backing
	disk     *disk.Disk
	exported layer.Index
}

func (d *driver) newBox(spec sandbox.Spec) *box {
	return &box{traits: d.vmm.traits(), spec: spec, undo: sandbox.Undo{Fault: d.Fault}}
}

func (b *box) dialer(to vminit.Destination) agentclient.Dialer {
	return func(ctx context.Context) (pb.Mux, error) {
		conn, err := b.dial(ctx)
		if err != nil {
			return nil, err
		}
		if err := to.Send(conn); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		return pb.HostSession(conn), nil
	}
}

func (b *box) Dial(ctx context.Context) (pb.Mux, error) {
	return b.dialer(vminit.ToAgent)(ctx)
}

func (b *box) Meter() meter.Meter { return b.controller }

func (b *box) Freeze(ctx context.Context, frozen bool) error { return b.controller.Freeze(ctx, frozen) }

func (b *box) Destroy() error { return b.undo.Run() }
