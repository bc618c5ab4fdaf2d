package namespaces

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent/pid1"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
)

const (
	serverRole   = "fork-server"
	planVariable = "SANDFLEET_PLAN"
)

// serverPlan is what the worker tells the process that becomes a fork server.
type serverPlan struct {
	Image      sandbox.Image
	Privileged bool
}

func init() { selfexe.Register(serverRole, becomeServer) }

// becomeServer runs in the server's new namespaces. It builds the root, gives up
// what no sandbox will need, and becomes Python.
func becomeServer() error {
	runtime.LockOSThread() // the keyring belongs to the thread that goes on to exec
	plan, err := readPlan[serverPlan]()
	if err != nil {
		return err
	}
	b, gid := &builder{}, ids.User
	if plan.Privileged {
		gid = firstID
	}
	if b.sharedRoot(plan.Image, gid); b.err != nil {
		return fmt.Errorf("build the root: %w", b.err)
	}
	if err := confine(plan.Privileged); err != nil {
		return err
	}
	last, err := syscalls.Last()
	if err != nil {
		return err
	}
	argv := forkserver.Command(plan.Image.Runtime, "server")
	env := plan.Image.Runtime.Environ(false)
	env["LD_BIND_NOW"] = cmp.Or(env["LD_BIND_NOW"], "template") // or each fork would look up the symbols that it is first to use
	err = syscall.Exec(argv[0], argv, append(languages.Settings(env), "SANDFLEET_FILTER="+hex.EncodeToString(last)))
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
	_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: pid1.MostFiles, Max: pid1.MostFiles}) // or the host's lower one holds
	// The worker's session keyring must not follow it in. A kernel may have none.
	_, _ = unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
	return syscalls.InstallBase()
}
