package microvm

import (
	"strings"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/cpu"
)

// groupPrefix begins the name of each VMM's cgroup.
const groupPrefix = "vm-"

// Place is that of the VMM, whose threads are the guest's processors.
func (b *box) Place() cpu.Place {
	if group, err := cgroup.Of(b.child().cmd.Process.Pid, false); err == nil && strings.HasPrefix(group.Name(), groupPrefix) {
		return cpu.Place{Group: group}
	}
	return cpu.Place{}
}
