package namespaces

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent/pid1"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
)

// A Full sandbox begins in two roles of this binary. The first has the host's
// root's rights, builds the root and starts the second, which has none on the
// host. An ordinary user's has only the second, which then builds the root too. The second may go on
// as a third, from a read-only copy of the binary, since programs can reach the file that it runs from.
const (
	mountRole = "mount"
	agentRole = "agent"
	serveRole = "serve"

	allNamespaces = unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
)

func init() {
	selfexe.Register(mountRole, mountAndStart)
	selfexe.Register(agentRole, becomeAgent)
	selfexe.Register(serveRole, serve)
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
	b := &builder{}
	b.dropStrays(plan)
	b.openWorkbench()
	b.mount("proc", "/proc", "proc", procFlags, "") // this process may be in a fork server's pid namespace
	volume := b.stageRoot(plan)
	if b.err != nil {
		return plan.sendReport(b.err)
	}
	fds := make([]uintptr, plan.Inherited)
	for i := range fds {
		fds[i] = uintptr(i)
	}
	mapping := []syscall.SysProcIDMap{{HostID: plan.Volume.FirstID, Size: ids.Span}}
	argv := selfexe.Again()
	if plan.Agent.Users == pid1.SharedIDs {
		mapping[0].HostID, mapping[0].Size = plan.Volume.FirstID+ids.Root, ids.Count
	}
	if plan.Platform != "" {
		argv = selfexe.Command(plan.Volume.Root() + languages.PlatformDir)
	}
	pidfd, err := startAgent(argv, os.Getenv(planVariable), fds, unix.CLONE_PARENT, &syscall.SysProcAttr{
		UidMappings: mapping, GidMappings: mapping, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
	})
	if err != nil {
		return err
	}
	return plan.sendReport(nil, append([]int{pidfd}, volume...)...)
}

func (b *builder) dropStrays(plan fullPlan) {
	b.do("drop what the worker's parent left open", func() error {
		return unix.CloseRange(uint(plan.Inherited), math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	})
}

func (b *builder) stageRoot(plan fullPlan) (files []int) {
	if !plan.Layer {
		return b.fullRoot(plan, nil)
	}
	pipe := os.NewFile(uintptr(plan.Inherited+layerFD), "layer")
	defer pipe.Close()
	return b.fullRoot(plan, pipe)
}

// oneID maps an ordinary user to one id of a new user namespace.
func oneID(inside int) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		UidMappings: []syscall.SysProcIDMap{{ContainerID: inside, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: inside, HostID: os.Getegid(), Size: 1}},
	}
}

func startAgent(argv []string, plan string, fds []uintptr, flags uintptr, attr *syscall.SysProcAttr) (pidfd int, err error) {
	attr.Setsid, attr.Cloneflags, attr.PidFD = flags&unix.CLONE_PARENT == 0, flags|unix.CLONE_NEWUSER|allNamespaces, &pidfd
	if _, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Dir: "/", Env: roleEnv(agentRole, plan), Files: fds, Sys: attr}); err != nil {
		return 0, fmt.Errorf("start this program in new namespaces: %w", err)
	}
	return pidfd, nil
}

func becomeAgent() error {
	plan, err := readPlan[fullPlan]()
	if err != nil {
		return err
	}
	b, root := &builder{}, plan.Volume.Root()
	b.dropStrays(plan)
	if plan.Volume.Unshifted {
		b.openWorkbench()
		volume := b.stageRoot(plan)
		b.err = plan.sendReport(b.err, volume...)
	}
	// The kernel lets no mount that came from a more privileged namespace be the new root.
	b.mount(root, root, "", unix.MS_BIND|unix.MS_REC, "")
	b.mount("proc", root+"/proc", "proc", procFlags, "")
	b.enter(root)
	b.do("set the host name", func() error { return unix.Sethostname([]byte(hostname)) })
	b.do("set up the loopback", sandbox.SetUpLoopback)
	if plan.Agent.Users == pid1.SharedIDs {
		b.bind("/proc/sys", "/proc/sys") // root owns the settings of the sandbox's namespaces
	}
	if !plan.Volume.Unshifted {
		b.do("start a session", leaveGroup)
	}
	b.do("confine the agent", syscalls.InstallBase)
	if plan.Blank {
		b.do("wait for an image", func() (err error) {
			plan.Agent.Runtime, err = blank.Wait()
			return err
		})
	}
	if b.err != nil {
		return b.err
	}
	// Under root it runs from the copy already, but CRIU needs that to be in the sandbox's own mounts.
	if plan.Platform == "" || plan.Agent.Users == pid1.ManyIDs {
		return pid1.Serve(plan.Agent)
	}
	argv := selfexe.Command(languages.PlatformDir)
	return syscall.Exec(argv[0], argv, roleEnv(serveRole, os.Getenv(planVariable)))
}

// leaveGroup waits for the worker to speak. Until then, the mount role's process group may be its only hold on this process.
func leaveGroup() error {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, -1); err != unix.EINTR {
			_, err = unix.Setsid()
			return err
		}
	}
}

func serve() error {
	plan, err := readPlan[fullPlan]()
	if err != nil {
		return err
	}
	return pid1.Serve(plan.Agent)
}
