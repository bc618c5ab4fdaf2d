package container

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// keepShim is the step that leaves an ended container on record until Close: the shared shim quits when it has
// no container left, and would take along one that was being created just then. Its image is
// blank, so that any real one can be unloaded.
func (d *driver) keepShim(ctx context.Context) sandbox.Step {
	var keeper *box
	blank := &image{Image: &sandbox.Image{Layers: []string{filepath.Join(d.Dir, "blank")}}}
	undo := &sandbox.Undo{}
	return sandbox.Step{Name: "start the shim", Undo: undo.Run, Do: func() error {
		if d.runtime.kind == virtualMachine { // each has a shim of its own
			return nil
		}
		if err := writeBlank(blank.Layers[0]); err != nil {
			return err
		}
		return undo.Steps(ctx, append(d.mountSteps(blank),
			sandbox.Step{Name: "run a container", Do: func() (err error) {
				keeper, err = d.createBare(ctx, blank)
				return err
			}, Undo: func() error { return keeper.Destroy() }},
			sandbox.Step{Name: "end its agent", Do: func() error { return keeper.Close() }})...)
	}}
}

// writeBlank makes a root that has only its mount points.
func writeBlank(root string) (err error) {
	for _, dir := range []string{"/dev", "/etc", "/proc", "/sys", "/tmp", languages.Home, languages.PlatformDir} {
		err = errors.Join(err, os.MkdirAll(root+dir, 0o755))
	}
	return cmp.Or(err, os.WriteFile(root+"/etc/passwd", nil, 0o644), os.WriteFile(root+"/etc/group", nil, 0o644), sandbox.OpenToAll(root))
}
