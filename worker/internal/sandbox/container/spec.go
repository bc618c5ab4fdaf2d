package container

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// These hold while the templates start. A job's own limits replace them before
// any of its code runs.
const (
	startMemoryBytes = 8 << 30
	startProcesses   = 1024
	startDiskBytes   = 256 << 20
)

const openFiles = 4096

// blueprint makes the specification of each container. It is written out in
// full and takes nothing from containerd's defaults or the image's wishes.
type blueprint struct {
	root, runner string
	group        string
	accounts     map[string][]byte
	seccomp      *specs.LinuxSeccomp
}

func newBlueprint(root, runner, shimGroup string) (blueprint, error) {
	passwd, err1 := os.ReadFile(filepath.Join(root, "etc/passwd"))
	group, err2 := os.ReadFile(filepath.Join(root, "etc/group"))
	runner, err3 := filepath.Abs(runner)
	return blueprint{root, runner, shimGroup, map[string][]byte{"passwd": passwd, "group": group}, seccompProfile()}, errors.Join(err1, err2, err3)
}

func (b blueprint) spec(id string, uid int, d disk) *specs.Spec {
	return &specs.Spec{
		Version:  specs.Version,
		Hostname: "sandbox",
		// runc's shim serves all containers of a group, which saves starting one
		// for each. Other runtimes ignore this, and keep a kernel for each.
		Annotations: map[string]string{"io.containerd.runc.v2.group": b.group},
		Root:        &specs.Root{Path: b.root, Readonly: true},
		Mounts:      b.mounts(d),
		Process: &specs.Process{
			Args:            selfexe.Command(runnerDir),
			Env:             []string{selfexe.RoleVariable + "=" + runnerRole, "HOME=" + guest.Home, "GOMAXPROCS=1", "GOGC=200"},
			Cwd:             "/",
			User:            specs.User{UID: uint32(uid), GID: uint32(uid), Umask: new(uint32(0o022))},
			Capabilities:    &specs.LinuxCapabilities{},
			NoNewPrivileges: true,
			Rlimits: []specs.POSIXRlimit{
				{Type: "RLIMIT_NOFILE", Soft: openFiles, Hard: openFiles},
				{Type: "RLIMIT_CORE"},
			},
		},
		Linux: b.linux(id),
	}
}

func (b blueprint) linux(id string) *specs.Linux {
	return &specs.Linux{
		// A relative path puts the group next to containerd's, and so beneath
		// the worker's own when the daemon is private.
		CgroupsPath: id,
		Resources: &specs.LinuxResources{
			Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}}, // denies all but the runtime's usual few
			Memory:  &specs.LinuxMemory{Limit: new(int64(startMemoryBytes))},
			Pids:    &specs.LinuxPids{Limit: new(int64(startProcesses))},
		},
		Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.NetworkNamespace},
			{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.CgroupNamespace},
		},
		Seccomp: b.seccomp,
		// /sys is not mounted at all.
		MaskedPaths: []string{
			"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys",
			"/proc/latency_stats", "/proc/sched_debug", "/proc/scsi", "/proc/timer_list",
		},
		ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
	}
}

func (b blueprint) mounts(d disk) []specs.Mount {
	mounts := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=64k"}},
		{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "max=64"}},
		bind(b.runner, runnerDir, "ro"),
		bind(d.path("passwd"), "/etc/passwd", "ro"),
		bind(d.path("group"), "/etc/group", "ro"),
	}
	for _, folder := range writable {
		mounts = append(mounts, bind(d.path(folder.name), folder.inside, "rw"))
	}
	return mounts
}

func bind(source, target, access string) specs.Mount {
	return specs.Mount{Destination: target, Type: "bind", Source: source, Options: []string{"bind", access, "nosuid", "nodev", "exec"}}
}
