package cage

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
)

const (
	stageRole    = "warden"
	planVariable = "SANDFLEET_PLAN"
	mostFiles    = 4096
)

// stagePlan is what the worker tells the process that becomes the warden.
type stagePlan struct {
	Root       string
	Extra      []Mount
	Runtime    guest.Runtime
	Privileged bool
}

func init() { selfexe.Register(stageRole, stage) }

// stage runs in the warden's new namespaces. It builds the root, gives up what
// no sandbox will need, and becomes Python.
func stage() error {
	runtime.LockOSThread() // privileges belong to the thread that goes on to exec
	var plan stagePlan
	if err := json.Unmarshal([]byte(os.Getenv(planVariable)), &plan); err != nil {
		return err
	}
	syscall.Umask(0o022)
	if err := buildRoot(plan); err != nil {
		return fmt.Errorf("build the root: %w", err)
	}
	if err := confine(plan.Privileged); err != nil {
		return err
	}
	last, err := syscalls.Last()
	if err != nil {
		return err
	}
	argv := plan.Runtime.Command("warden")
	err = syscall.Exec(argv[0], argv, append(plan.Runtime.Environ(), "SANDFLEET_FILTER="+hex.EncodeToString(last)))
	return fmt.Errorf("start %s: %w", argv[0], err)
}

func confine(privileged bool) error {
	if err := unix.Sethostname([]byte(hostname)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	if privileged {
		if err := syscall.Setgroups(nil); err != nil {
			return fmt.Errorf("leave groups: %w", err)
		}
		if err := syscall.Setresgid(firstID, firstID, firstID); err != nil {
			return fmt.Errorf("change group: %w", err)
		}
	}
	_ = syscall.Setrlimit(unix.RLIMIT_CORE, &syscall.Rlimit{})
	_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: mostFiles, Max: mostFiles}) // or the host's lower one holds
	// The worker's session keyring must not follow it in. A kernel may have none.
	_, _ = unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)

	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no-new-privs: %w", err)
	}
	rules, err := syscalls.Base()
	if err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(rules) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&rules[0]))}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return nil
}
