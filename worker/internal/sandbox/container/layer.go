package container

import (
	"context"
	"io"
	"os"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/layer"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// CreateFrom is Create, with a layer laid over the root before the runtime sees it.
func (d *driver) CreateFrom(ctx context.Context, spec sandbox.Spec, files io.Reader) (sandbox.Sandbox, error) {
	if !spec.Disk {
		return nil, layer.ErrNoDisk
	}
	return d.createFrom(ctx, spec, files)
}

// Export writes what the host can see. gVisor keeps /dev/shm and named pipes in its own memory.
func (b *box) Export(ctx context.Context, to snapshot.PartWriter) error {
	if !b.spec.Disk {
		return layer.ErrNoDisk
	}
	dir, err := os.Open(b.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return b.index.Export(ctx, layer.Source{Dir: dir, Volume: b.volume, Layers: b.image.Layers}, to)
}
