package pid1

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is the kernel's struct, of which only the handler is ever set.
type sigaction [4]uintptr

const ignore, sigsetBytes, nobody = 1, 8, 65534

var (
	// faults crash Go if they are queued, however it was told to catch them. A real one still ends the agent.
	faults = []syscall.Signal{unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS}
	// reserved are left to the C library by Go, which therefore does not reset them in a child.
	reserved = []syscall.Signal{32, 34}
)

// shield keeps the agent safe from a program that has its uid. The kernel withholds only
// SIGKILL and SIGSTOP reliably from a process 1 that has threads.
func shield(users Users) error {
	if users == SharedIDs {
		// Nobody can set the resource limits of a process whose own ids disagree.
		if err := syscall.Setresgid(0, 0, nobody); err != nil {
			return os.NewSyscallError("setresgid", err)
		}
	}
	signal.Notify(make(chan os.Signal, 1))
	for _, number := range append(faults, reserved...) {
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(&sigaction{ignore})), 0, sigsetBytes, 0, 0); errno != 0 {
			return os.NewSyscallError("sigaction", errno)
		}
	}
	return nil
}

// separate hides a child, which has the agent's memory until it executes, and undoes for it what shield ignores.
func separate(c *child) {
	c.add(required, "hide from programs", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	for _, number := range reserved {
		c.add(required, "reset signals", unix.SYS_RT_SIGACTION, uintptr(number), pin(c, &sigaction{}), 0, sigsetBytes)
	}
}
