package microvm

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

// The parts of a snapshot that hold a VM.
const (
	descriptionPart = "vm/description"
	statePart       = "vm/state"
	memoryPart      = "vm/memory"
	diskPart        = "vm/disk"
)

const descriptionFormat = 1

// description is what a worker must know to restore a VM, whatever its own release and size classes.
type description struct {
	Format int `json:"format"`
	// Init is the vminit.Version of the release that booted the guest.
	Init     int   `json:"init"`
	MemoryMB int64 `json:"memory_mb"`
	CPUs     int   `json:"cpus"`
	// ImageLayout is that of the first drive.
	ImageLayout string `json:"image_layout"`
}

// describe is for a guest that this release booted.
func describe(m machine, image drive) description {
	return description{descriptionFormat, vminit.Version, m.size.MemoryMB, m.size.CPUs, image.layout}
}

func readDescription(ctx context.Context, from snapshot.Source) (about description, err error) {
	part, err := from.Open(ctx, descriptionPart)
	if err != nil {
		return about, err
	}
	defer part.Close()
	if err := json.NewDecoder(io.LimitReader(part, 64<<10)).Decode(&about); err != nil {
		return about, fmt.Errorf("read the VM's description: %w", err)
	}
	if about.Format != descriptionFormat {
		return about, sandbox.Unfit{Reason: fmt.Sprintf("the VM was saved in format %d, and this release reads format %d", about.Format, descriptionFormat)}
	}
	return about, nil
}
