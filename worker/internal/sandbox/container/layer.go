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

// layerSteps returns what must come before the container starts, and what after.
func (b *box) layerSteps(ctx context.Context, from io.Reader) (before, after []sandbox.Step) {
	if b.layered = from != nil; !b.layered {
		return nil, nil
	}
	if b.driver.runtime.kind != gVisor {
		return []sandbox.Step{{Name: "apply the layer", Do: func() error { return layer.Apply(ctx, b.volume, from) }}}, nil
	}
	before = []sandbox.Step{{Name: "apply the layer", Do: func() (err error) {
		from, err = layer.ApplyRoot(ctx, b.volume, from)
		return err
	}}}
	return before, []sandbox.Step{{Name: "fill /dev/shm", Do: func() error {
		return b.withShm(ctx, fillShm, func(conn io.ReadWriter) error { return layer.SendShm(conn, from) })
	}}}
}

// Export leaves out named pipes that were made under gVisor, which tells the host nothing of them.
func (b *box) Export(ctx context.Context, to snapshot.PartWriter) error {
	if !b.spec.Disk {
		return layer.ErrNoDisk
	}
	dir, err := os.Open(b.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	source := layer.Source{Dir: dir, Volume: b.volume, Layers: b.image.Layers}
	if b.driver.runtime.kind != gVisor {
		return b.index.Export(ctx, source, to)
	}
	return b.withShm(ctx, saveShm, func(conn io.ReadWriter) error {
		source.Shm = conn
		return b.index.Export(ctx, source, to)
	})
}
