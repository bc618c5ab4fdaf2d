package container

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/agent/pid1"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// These hold while the templates start. A job's own limits replace them before
// any of its code runs.
const (
	startMemoryBytes = 8 << 30
	startProcesses   = 1024
	startDiskBytes   = 256 << 20
)

const devOptions = "mode=755,size=64k"

// agentCapabilities let a full container's agent map ids, reach its programs'
// files and end them. They hold in the container's user namespace alone.
var agentCapabilities = []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SYS_PTRACE"}

// With these too, an agent that shares that namespace with its programs can give root its capabilities and take the rest.
var sharingCapabilities = []string{"CAP_FSETID", "CAP_SETFCAP", "CAP_SETPCAP"}

var maskedPaths = []string{
	"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys",
	"/proc/latency_stats", "/proc/sched_debug", "/proc/scsi", "/proc/timer_list",
}

func (b *box) plainSpec() *specs.Spec {
	spec := b.commonSpec(pid1.Config{Users: pid1.SameUser})
	spec.Root = &specs.Root{Path: b.image.root, Readonly: true}
	spec.Process.User.UID, spec.Process.User.GID = uint32(b.ids.ID), uint32(b.ids.ID)
	spec.Linux.Seccomp = programProfile()
	spec.Mounts = append(spec.Mounts, b.plainMounts()...)
	return spec
}

// plainMounts are those that a plain container has from the host.
func (b *box) plainMounts() []specs.Mount {
	files := scratch(b.dir)
	mounts := []specs.Mount{
		bind(b.platform.Dir, languages.PlatformDir, "ro"), bind(files.path("passwd"), "/etc/passwd", "ro"), bind(files.path("group"), "/etc/group", "ro"),
	}
	for _, folder := range writable {
		mounts = append(mounts, bind(files.path(folder.name), folder.inside, "rw"))
	}
	return mounts
}

func (b *box) fullSpec() *specs.Spec {
	kind, capabilities := b.driver.runtime.kind, agentCapabilities
	config := pid1.Config{Users: pid1.ManyIDs, Sample: kind != runc, OwnKernel: kind != runc, FilesInMemory: b.volume.Device == "", GVisor: kind == gVisor}
	if kind == runc {
		config.Users, config.Filtered, capabilities = pid1.SharedIDs, true, slices.Concat(capabilities, sharingCapabilities)
	}
	var folders []specs.Mount
	for _, folder := range b.volume.Binds() {
		folders = append(folders, bind(folder.Source, folder.Target, "rw"))
	}
	// gVisor shares no memory between two names of a host's file, which is how
	// semaphores are made. So /dev/shm must be a tmpfs of its own, which it counts as memory.
	switch {
	case kind == gVisor && b.spec.Disk:
		folders = []specs.Mount{
			{Destination: "/dev/shm", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "nodev", "mode=1777", fmt.Sprint("size=", b.spec.Size.DiskMB<<20)}},
		}
		// runsc would keep an empty /tmp in memory. A layer may have left a link there, which the host must not follow.
		if info, err := os.Lstat(b.volume.Root() + "/tmp"); err == nil && info.IsDir() {
			folders = append(folders, bind(b.volume.Root()+"/tmp", "/tmp", "rw"))
		}
	case kind == gVisor:
		folders, capabilities = nil, append([]string{"CAP_SYS_ADMIN"}, capabilities...)
		config.ScratchMB, config.FilesInMemory = b.spec.Size.DiskMB, false
	}

	spec := b.commonSpec(config)
	spec.Root = &specs.Root{Path: b.volume.Root(), Readonly: !b.spec.Disk}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities}
	spec.Process.NoNewPrivileges = !b.spec.Root
	spec.Linux.Seccomp = agentProfile(config)
	spec.Mounts = append(append(spec.Mounts, bind(b.platformMount(), languages.PlatformDir, "ro")), folders...)
	mapping := []specs.LinuxIDMapping{{HostID: uint32(b.ids.ID), Size: ids.Span}}
	if kind == runc {
		mapping[0].HostID, mapping[0].Size = uint32(b.ids.ID+ids.Root), ids.Count
		spec.Linux.Seccomp = programProfile()
		spec.Mounts = append(spec.Mounts, bind(b.socket(), cgroupSocket, "rw"))
		// Root would own /dev. A restored container is in other cgroups than a cgroup namespace would show.
		dev := &spec.Mounts[slices.IndexFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == "/dev" })]
		dev.Options = append(dev.Options, "ro")
		spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.CgroupNamespace })
	}
	if kind != virtualMachine {
		spec.Linux.UIDMappings, spec.Linux.GIDMappings = mapping, mapping
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
	}
	if kind != gVisor {
		spec.Linux.Sysctl = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
	}
	return spec
}

// commonSpec is written out in full, and takes nothing from containerd's defaults or the image's wishes.
func (b *box) commonSpec(config pid1.Config) *specs.Spec {
	config.Config = agent.Config{Runtime: b.spec.Runtime(), Disk: b.spec.Disk, AllowRoot: b.spec.Root, Changed: b.layered}
	if config.GVisor && config.AllowRoot {
		config.Runtime.FirstBin = path.Join(languages.PlatformDir, setuidDir)
	}
	encoded, _ := json.Marshal(config) // plain data always encodes
	role := agentRole
	if b.blank {
		role = blankRole
	} else if config.Users == pid1.SameUser {
		role = pid1.Role
	}
	return &specs.Spec{
		Version:  specs.Version,
		Hostname: "sandbox",
		// runc's shim serves all containers of a group, which saves starting one for each.
		Annotations: map[string]string{"io.containerd.runc.v2.group": b.driver.run.name},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: strings.Split("nosuid,"+devOptions, ",")},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "max=64"}},
		},
		Process: &specs.Process{
			Args: selfexe.Command(languages.PlatformDir),
			Env: []string{
				selfexe.RoleVariable + "=" + role, pid1.ConfigVariable + "=" + string(encoded), "HOME=" + languages.Home, "GOMAXPROCS=1", "GOGC=200",
			},
			Cwd:             "/",
			User:            specs.User{Umask: new(uint32(0o022))},
			Capabilities:    &specs.LinuxCapabilities{},
			NoNewPrivileges: true,
			Rlimits: []specs.POSIXRlimit{
				{Type: "RLIMIT_NOFILE", Soft: pid1.MostFiles, Hard: pid1.MostFiles},
				{Type: "RLIMIT_CORE"},
			},
		},
		Linux: b.linux(),
	}
}

func (b *box) linux() *specs.Linux {
	return &specs.Linux{
		// A relative path puts the group next to containerd's, and so beneath
		// the worker's own when the daemon is private.
		CgroupsPath: b.id,
		Resources: &specs.LinuxResources{
			Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}}, // denies all but the runtime's usual few
			Memory:  &specs.LinuxMemory{Limit: new(int64(startMemoryBytes))},
			Pids:    &specs.LinuxPids{Limit: new(int64(startProcesses))},
		},
		Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.NetworkNamespace},
			{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.CgroupNamespace},
		},
		// /sys is not mounted at all.
		MaskedPaths:   maskedPaths,
		ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
	}
}

func bind(source, target, access string) specs.Mount {
	return specs.Mount{Destination: target, Type: "bind", Source: source, Options: []string{"bind", access, "nosuid", "nodev", "exec"}}
}
