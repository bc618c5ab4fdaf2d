package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

// machineVersion changes when a VM's devices, or their paths in the jail, change
// so that an earlier release's memory cannot be restored. That costs every paused session its memory.
const machineVersion = 1

var (
	majorMinor = regexp.MustCompile(`\d+\.\d+`)
	release    = regexp.MustCompile(`\d+\.\d+\.\d+`)
)

// Memory implements sandbox.Checkpointer. The guest's kernel and init are in the memory, so they do not count.
func (d *driver) Memory(context.Context) (string, error) {
	if err := mayReadVMMs(d.Isolation()); err != nil {
		return "", err
	}
	is := d.vmm.traits()
	if is.name == QEMU {
		// The emulated CPU is the same everywhere, but counts time at the rate of the real one.
		return fmt.Sprintf("microvm/%d qemu/%s cpu/%s", machineVersion, majorMinor.FindString(is.version), fingerprint(hostCPU("microcode", "flags"))), nil
	}
	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return "", err
	}
	return fmt.Sprintf("microvm/%d firecracker/%s cpu/%s linux/%s", machineVersion, release.FindString(is.version),
		fingerprint(hostCPU("microcode")), majorMinor.FindString(unix.ByteSliceToString(host.Release[:]))), nil
}

// mayReadVMMs says why the worker could not read a VMM's memory, or returns nil.
func mayReadVMMs(vmm string) error {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // without Yama there is no such rule
	var held [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	switch scope := strings.TrimSpace(string(scope)); {
	case scope == "3":
		return errors.New("kernel.yama.ptrace_scope is 3, so the worker cannot read a VMM's memory")
	case held[0].Effective&(1<<unix.CAP_SYS_PTRACE) == 0 && (scope == "2" || vmm == Firecracker):
		return errors.New("the worker needs CAP_SYS_PTRACE to read a VMM's memory")
	}
	return nil
}
