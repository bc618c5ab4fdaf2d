// Package guest runs programs inside a wall that someone else built. The
// Runner sits next to the program and the Client in the worker; all that joins
// them is a byte stream, so every tier shares this code.
package guest

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
)

// Paths that are the same in every sandbox.
const (
	// Home is the working folder.
	Home = "/home/user"
	// PythonDir is where a wall shows the files of WritePython, read-only.
	PythonDir = "/run/sandfleet/python"
)

// Template names a warm Python interpreter that programs are forked from.
type Template string

// The templates.
const (
	// Plain has common standard modules imported.
	Plain Template = "plain"
	// Data also has the runtime's Preload modules imported.
	Data Template = "data"
)

// Runtime describes the software inside a wall.
type Runtime struct {
	// Languages gives the absolute path of each interpreter.
	Languages map[schema.Language]string `json:"languages"`
	// Preload lists what the Data template imports, where it is installed.
	Preload []string `json:"preload,omitempty"`
	// Env holds NAME=value settings for every program.
	Env []string `json:"env,omitempty"`
}

// Meter limits and counts a sandbox's resources, out of its programs' reach.
type Meter interface {
	// Limit applies CPUs, MemoryMB, Processes and DiskMB. What the sandbox holds
	// at the first call is the platform's and does not count. Every call starts
	// a new peak.
	Limit(ctx context.Context, limits schema.Limits) error
	// Count reads the counters.
	Count(ctx context.Context) (Counters, error)
}

// Counters are a sandbox's totals since it was made.
type Counters struct {
	CPUNanos int64 `json:"cpu_nanos"`
	// PeakBytes is the most memory used beyond the platform's own.
	PeakBytes int64 `json:"peak_bytes"`
	// OOMKills counts processes killed for passing the memory limit.
	OOMKills int64 `json:"oom_kills"`
}
