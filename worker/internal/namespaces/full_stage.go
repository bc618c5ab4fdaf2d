package namespaces

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent/pid1"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
)

// A Full sandbox begins in two roles of this binary. The first has the host's
// root's rights, builds the root and starts the second, which has none on the
// host. An ordinary user's has only the second, which then builds the root too.
const (
	mountRole = "mount"
	agentRole = "agent"

	allNamespaces = unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
)

func init() {
	selfexe.Register(mountRole, mountAndStart)
	selfexe.Register(agentRole, becomeAgent)
}

func roleEnv(role, plan string) []string {
	return []string{selfexe.RoleVariable + "=" + role, planVariable + "=" + plan, "GOMAXPROCS=1", "GOGC=200"}
}

func readPlan[Plan any]() (plan Plan, err error) {
	syscall.Umask(0o022)
	err = json.Unmarshal([]byte(os.Getenv(planVariable)), &plan)
	return plan, err
}

// mountAndStart reports the agent's pidfd, and then the volume.
func mountAndStart() error {
	plan, err := readPlan[fullPlan]()
	if err != nil {
		return err
	}
	unix.CloseOnExec(plan.Inherited + reportFD)
	b := &builder{}
	b.openWorkbench()
	b.mount("proc", "/proc", "proc", procFlags, "") // this process may be in a fork server's pid namespace
	volume := b.fullRoot(plan)
	if b.err != nil {
		return plan.sendReport(b.err)
	}
	fds := make([]uintptr, plan.Inherited)
	for i := range fds {
		fds[i] = uintptr(i)
	}
	mapping := []syscall.SysProcIDMap{{HostID: plan.Volume.FirstID, Size: ids.Span}}
	pidfd, err := startAgent(os.Getenv(planVariable), fds, unix.CLONE_PARENT, &syscall.SysProcAttr{
		UidMappings: mapping, GidMappings: mapping, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
	})
	if err != nil {
		return err
	}
	return plan.sendReport(nil, append([]int{pidfd}, volume...)...)
}

// oneID maps an ordinary user to one id of a new user namespace.
func oneID(inside int) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		UidMappings: []syscall.SysProcIDMap{{ContainerID: inside, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: inside, HostID: os.Getegid(), Size: 1}},
	}
}

func startAgent(plan string, fds []uintptr, flags uintptr, attr *syscall.SysProcAttr) (pidfd int, err error) {
	attr.Setsid, attr.Cloneflags, attr.PidFD = true, flags|unix.CLONE_NEWUSER|allNamespaces, &pidfd
	argv := selfexe.Again()
	if _, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Dir: "/", Env: roleEnv(agentRole, plan), Files: fds, Sys: attr}); err != nil {
		return 0, fmt.Errorf("start this program, which every user must be allowed to execute, in new namespaces: %w", err)
	}
	return pidfd, nil
}

func becomeAgent() error {
	plan, err := readPlan[fullPlan]()
	if err != nil {
		return err
	}
	b, root := &builder{}, plan.Volume.Root()
	if plan.Volume.Unshifted {
		b.openWorkbench()
		volume := b.fullRoot(plan)
		b.err = plan.sendReport(b.err, volume...)
	}
	// The kernel lets no mount that came from a more privileged namespace be the new root.
	b.mount(root, root, "", unix.MS_BIND|unix.MS_REC, "")
	b.mount("proc", root+"/proc", "proc", procFlags, "")
	b.enter(root)
	b.do("set the host name", func() error { return unix.Sethostname([]byte(hostname)) })
	b.do("set up the loopback", func() error {
		return cmp.Or(raiseLoopback(), os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0))
	})
	b.do("confine the agent", syscalls.InstallBase)
	if b.err != nil {
		return b.err
	}
	return pid1.Serve(plan.Agent)
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
