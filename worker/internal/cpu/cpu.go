// Package cpu divides the host's processors among sandboxes, and measures how
// long a sandbox has been kept waiting for one.
package cpu

import (
	"path/filepath"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
)

// Place says where the host's scheduler sees a sandbox's programs.
type Place struct {
	// Group is the cgroup that holds them, or their kernel or VMM.
	Group *cgroup.Group
	// Proc serves where there is none. It is the sandbox's own /proc.
	Proc string
}

// threads returns each one's folder in a /proc.
func (p Place) threads() (dirs []string) {
	if p.Group != nil {
		return p.Group.Threads()
	}
	if p.Proc == "" {
		return nil
	}
	for _, processes := range []string{"/[2-9]*", "/1?*"} { // all but process 1
		found, _ := filepath.Glob(p.Proc + processes + "/task/*")
		dirs = append(dirs, found...)
	}
	return dirs
}
