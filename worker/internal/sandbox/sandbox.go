// Package sandbox says what a tier must do: build a wall, and hand back a byte
// stream to the guest runner inside it. Each tier is a folder below this one.
package sandbox

import (
	"context"
	"io"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

// Config is what every tier is opened with.
type Config struct {
	// Dir belongs to this tier and image on this worker alone, and has the same
	// path after a restart. What a tier finds there at start, it sweeps.
	Dir string
	// Root is the image's unpacked root, which nobody may change. It is empty,
	// like Image, when the process tier uses the host's interpreters.
	Root    string
	Image   vmimages.Image
	Runtime guest.Runtime
	Log     hclog.Logger
	// Fault is nil outside tests. See Undo.Step.
	Fault func(step string) error
}

// Preload implements that part of Tier, for a tier that embeds its Config.
func (c Config) Preload() []string { return c.Runtime.Preload }

// Tier makes sandboxes of one strength from one image.
type Tier interface {
	// Isolation names what really walls a program in.
	Isolation() string
	// Preload lists the modules that the data template imports.
	Preload() []string
	// Size returns the class of sandbox that fits the limits. A tier that can
	// resize a live sandbox returns the zero Size.
	Size(limits schema.Limits) Size
	// Create returns a new sandbox, or leaves nothing behind. ctx bounds only
	// the creation. It is safe for concurrent use.
	Create(ctx context.Context, size Size, template guest.Template) (Sandbox, error)
	// Close frees the tier, after every sandbox has been destroyed.
	Close() error
}

// Size is what must be fixed before a sandbox starts.
type Size struct {
	MemoryMB int64
	CPUs     int
}

// Sandbox serves one job or one session.
type Sandbox struct {
	// Conn leads to the guest runner.
	Conn io.ReadWriteCloser
	// Meter is nil where the guest runner meters, as it does in a microVM.
	Meter guest.Meter
	// Destroy ends every process and frees everything, whatever state the
	// inside is in. Only the first call does anything.
	Destroy func() error
}

// Probe says whether a tier can work on this host.
type Probe struct {
	Usable bool
	// Reason says what was found, and Fix what to do if that is not enough.
	Reason, Fix string
	// Warnings name each protection that the host withholds.
	Warnings []string
}
