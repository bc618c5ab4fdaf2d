package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/sparse"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

// Restore implements sandbox.Checkpointer. Copies of one snapshot share its memory file, and each has its own disk.
func (d *driver) Restore(ctx context.Context, spec sandbox.Spec, from snapshot.Source) (sandbox.Sandbox, error) {
	about, err := readDescription(ctx, from)
	if err != nil {
		return nil, err
	}
	b := d.newBox(spec)
	var image drive
	err = b.undo.Steps(ctx,
		sandbox.Step{Name: "find the image's disk", Do: func() (err error) {
			image, err = d.drive(ctx, spec.Image)
			return err
		}, Undo: func() error { image.release(); return nil }})
	if err != nil {
		return nil, err
	}
	if image.layout != about.ImageLayout {
		image.release()
		return nil, sandbox.Unfit{Reason: fmt.Sprintf("this worker's disk of image %s is laid out differently from the one that the guest has mounted; "+
			"make both with the same release of e2fsprogs", spec.Image.Stored.Name)}
	}
	m := d.machine(sandbox.Size{MemoryMB: about.MemoryMB, CPUs: about.CPUs}, image.path)
	m.used, m.parts = true, from
	err = b.undo.Steps(ctx,
		fetch(ctx, from, statePart, &m.state),
		fetch(ctx, from, memoryPart, &m.memory),
		sandbox.Step{Name: "check the memory", Do: func() error { return m.checkMemory() }})
	if err == nil {
		err = b.undo.Step("copy the disk", func() (err error) {
			m.disk, err = d.copyDisk(ctx, from)
			return err
		}, nil)
	}
	if err == nil {
		err = d.restore(ctx, b, m, about, vminit.Refresh)
	}
	if err == nil {
		err = d.reachMeter(ctx, b)
	}
	if err != nil {
		return nil, errors.Join(err, b.Destroy())
	}
	return b, nil
}

// fetch is the step that sets path to a part's file, which stays until the step is undone.
func fetch(ctx context.Context, from snapshot.Source, part string, path *string) sandbox.Step {
	var release func()
	return sandbox.Step{
		Name: "fetch " + part,
		Do: func() (err error) {
			*path, release, err = from.File(ctx, part)
			return err
		},
		Undo: func() error { release(); return nil },
	}
}

// checkMemory keeps a VMM from lengthening a file that others share.
func (m machine) checkMemory() error {
	info, err := os.Stat(m.memory)
	if err == nil && info.Size() != m.size.MemoryMB<<20 {
		err = fmt.Errorf("it has %d bytes, and the guest %d MiB", info.Size(), m.size.MemoryMB)
	}
	return err
}

func (d *driver) copyDisk(ctx context.Context, from snapshot.Source) (string, error) {
	path, release, err := from.File(ctx, diskPart)
	if err != nil {
		return "", err
	}
	defer release()
	shared, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer shared.Close()
	return d.disks.Fill(func(own *os.File) error { return sparse.Copy(own, shared) })
}
