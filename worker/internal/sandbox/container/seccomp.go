package container

import (
	"slices"
	"sync"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent/pid1"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
)

var (
	socketCalls = []string{"socket", "socketpair"}
	limitCalls  = []string{"prlimit64"}
)

// programProfile is for a container under runc.
var programProfile = sync.OnceValue(commonProfile)

// agentProfile is for one with its own kernel, whose agent makes and joins user namespaces, and
// may have to mount. The filter that it gives each program takes that away again.
func agentProfile(config pid1.Config) *specs.LinuxSeccomp {
	profile := *programProfile()
	userOnly := specs.LinuxSeccompArg{Value: syscalls.NamespaceFlags, ValueTwo: unix.CLONE_NEWUSER, Op: specs.OpMaskedEqual}
	profile.Syscalls = append(slices.Clip(profile.Syscalls), allow([]string{"clone"}, userOnly), allow([]string{"setns"}, equal(1, unix.CLONE_NEWUSER)))
	// runsc answers EPERM where a rule says ENOSYS, and the C library then starts no thread.
	if config.GVisor && !selfexe.Static() {
		profile.Syscalls = slices.DeleteFunc(profile.Syscalls, func(rule specs.LinuxSyscall) bool { return slices.Equal(rule.Names, syscalls.Hidden) })
		profile.Syscalls = append(profile.Syscalls, allow(syscalls.Hidden))
	}
	if config.ScratchMB > 0 {
		profile.Syscalls = append(profile.Syscalls, allow([]string{"mount"}))
	}
	return &profile
}

// commonProfile allows a call only if both containerd's list for a process
// with no capabilities and Sandfleet's own policy do.
func commonProfile() *specs.LinuxSeccomp {
	profile := seccomp.DefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}})
	// No 32-bit calls: their socketcall hides its arguments from a filter.
	profile.Architectures = nil

	denied := slices.Concat(syscalls.Denied, syscalls.Setup, socketCalls, limitCalls)
	var rules []specs.LinuxSyscall
	for _, rule := range profile.Syscalls {
		rule.Names = slices.DeleteFunc(rule.Names, func(name string) bool { return slices.Contains(denied, name) })
		if len(rule.Names) > 0 {
			rules = append(rules, rule)
		}
	}
	for _, family := range syscalls.Families {
		rules = append(rules, allow(socketCalls, equal(0, uint64(family))))
	}
	profile.Syscalls = append(rules,
		allow(socketCalls, equal(0, unix.AF_NETLINK), equal(2, unix.NETLINK_ROUTE)),
		specs.LinuxSyscall{Names: socketCalls, Action: specs.ActErrno, ErrnoRet: new(uint(syscalls.NoAudit)),
			Args: []specs.LinuxSeccompArg{equal(0, unix.AF_NETLINK), equal(2, unix.NETLINK_AUDIT)}},
		// A process may set only its own limits, and read anyone's. A plain container's agent has
		// the same uid, and would fail if a program took its descriptors away.
		allow(limitCalls, equal(0, 0)), allow(limitCalls, equal(2, 0)))
	return profile
}

func allow(names []string, args ...specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: names, Action: specs.ActAllow, Args: args}
}

func equal(index uint, value uint64) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Index: index, Value: value, Op: specs.OpEqualTo}
}
