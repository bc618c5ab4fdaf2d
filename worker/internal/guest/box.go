// Package guest runs programs inside a wall that someone else built. The
// Runner sits next to the program and the Client in the worker; all that joins
// them is a byte stream, so every tier shares this code.
package guest

import (
	"context"
	"net"
	"syscall"

	"github.com/sandfleet/sandfleet/schema"
)

// Paths that are the same in every sandbox.
const (
	// Home is the working folder.
	Home = "/home/user"
	// PythonDir is where a wall shows the files of WritePython, read-only.
	PythonDir = "/run/sandfleet/python"
	// SpareBin is last on PATH, for names that the runtime lacks.
	SpareBin = "/run/sandfleet/bin"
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

// Box is the inside of one wall, as the Runner needs it.
type Box interface {
	// Fork starts a fork of a template in the sandbox. The descriptors, which
	// stay the caller's, become its standard input, output and error and its
	// control socket. The channel gets one value, when the process has ended.
	Fork(ctx context.Context, template Template, fds [4]int) (<-chan Death, error)
	// Root is a path through which the sandbox's own root can be reached.
	Root() string
	// Owner is the user and group that must own the sandbox's files.
	Owner() (uid, gid int)
	// Signal signals a process, by the id that it has inside. It fails for the
	// platform's own processes.
	Signal(pid int, signal syscall.Signal) error
	// Listen listens on a free port of the sandbox's loopback.
	Listen(ctx context.Context) (net.Listener, error)
}

// Death is the wait status of a process, or why the platform cannot know it.
type Death struct {
	Status syscall.WaitStatus
	Err    error
}
