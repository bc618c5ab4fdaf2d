// Package meter says how a sandbox's resources are limited and counted, and
// has a stand-in for where no cgroup can do it.
package meter

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
)

// Meter limits and counts a sandbox's resources, out of its programs' reach.
type Meter interface {
	// Limit applies CPUs, MemoryMB and Processes, and DiskMB unless the sandbox's
	// size has fixed it. What the sandbox holds at the first call is the platform's
	// and does not count. Every call starts a new peak.
	Limit(ctx context.Context, limits schema.Limits) error
	// Count reads the counters.
	Count(ctx context.Context) (Counters, error)
}

// Freezer stops and resumes all of a sandbox's programs. Its agent runs on.
type Freezer interface {
	Freeze(ctx context.Context, frozen bool) error
}

// Controller is both.
type Controller interface {
	Meter
	Freezer
}

// Guard is a Meter that also knows when the host has had to give up on its sandbox.
type Guard interface {
	// Failure says why, from then on. A *schema.Error is the sandbox's own doing, and any other the platform's fault.
	Failure() error
	// OnFailure has do called at that moment, in a goroutine of its own.
	OnFailure(do func())
}

// Counters are a sandbox's totals since it was made.
type Counters struct {
	CPUNanos int64
	// PeakBytes is the most memory used beyond the platform's own.
	PeakBytes int64
	// OOMKills counts processes killed for passing the memory limit.
	OOMKills int64
}
