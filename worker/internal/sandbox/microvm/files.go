package microvm

import (
	"context"
	"io"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/layer"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

// Export implements sandbox.Sandbox. The guest reads its own disk, which the host never mounts.
func (b *box) Export(ctx context.Context, to snapshot.PartWriter) error {
	if !b.spec.Disk {
		return layer.ErrNoDisk
	}
	return b.converse(ctx, func(conn io.ReadWriter) error {
		return vminit.Export(ctx, conn, &b.exported, to, b.spec.Size.DiskMB)
	})
}

// CreateFrom implements sandbox.Driver. The host only passes the layer on.
func (d *driver) CreateFrom(ctx context.Context, spec sandbox.Spec, files io.Reader) (sandbox.Sandbox, error) {
	if !spec.Disk {
		return nil, layer.ErrNoDisk
	}
	return d.create(ctx, spec, files)
}

func (b *box) importFiles(ctx context.Context, files io.Reader) error {
	b.child().used.Store(true)
	return b.undo.Step("restore the files", func() error {
		return b.converse(ctx, func(conn io.ReadWriter) error { return vminit.Import(conn, files) })
	}, nil)
}
