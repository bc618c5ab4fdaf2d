package microvm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/fcapi"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

const (
	installFirecracker = "put firecracker and jailer, release 1.16.1 or later, on PATH; or use --vmm qemu for development"
	getKVM             = "use a host with KVM (bare metal, or a VM with nested virtualization); or use --vmm qemu for development"
)

type firecracker struct {
	path, jailer, version string
	emulated              bool
}

func findFirecracker(ctx context.Context) (vmm, error) {
	path, version, err := findProgram(ctx, "firecracker", installFirecracker)
	if err != nil {
		return nil, err
	}
	if !supported(version) {
		return nil, unusable{version + " is too old to restore vsock reliably", installFirecracker}
	}
	jailer, _, err := findProgram(ctx, "jailer", installFirecracker)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat("/dev/kvm"); err != nil {
		return nil, unusable{"there is no /dev/kvm", getKVM}
	}
	if os.Geteuid() != 0 {
		return nil, unusable{"Firecracker's jailer needs root", "run the worker as root; or use --vmm qemu for development"}
	}
	return &firecracker{path, jailer, version, hostIsEmulated()}, nil
}

// keep makes copies, since the jailer takes Firecracker only by a real path.
func (f *firecracker) keep(dir string) error {
	path, jailer := filepath.Join(dir, "firecracker"), filepath.Join(dir, "jailer")
	err := errors.Join(copyProgram(f.path, path), copyProgram(f.jailer, jailer))
	f.path, f.jailer = path, jailer
	return err
}

func (*firecracker) close() error { return nil }

func hostIsEmulated() bool { return strings.Contains(hostCPU(), "QEMU TCG") }

// supported takes a line such as "Firecracker v1.16.1".
func supported(version string) bool {
	got := make([]int, 3)
	_, err := fmt.Sscanf(version, "Firecracker v%d.%d.%d", &got[0], &got[1], &got[2])
	return err == nil && slices.Compare(got, []int{1, 16, 1}) >= 0
}

func (f *firecracker) traits() traits {
	return traits{name: Firecracker, version: f.version, vsock: true, emulated: f.emulated}
}

type firecrackerVM struct {
	*jail
	machine machine
	api     *fcapi.Client
	conns   *connections
}

// Paths in the jail. A snapshot remembers those of the drives and the vsock socket.
const (
	jailKernel    = "/vmlinux"
	jailInitramfs = "/initramfs"
	jailImage     = "/image"
	jailDisk      = "/disk"
	jailState     = "/" + stateFile
	jailMemory    = "/" + memoryFile
	jailPaused    = "/paused"
	jailAPI       = "/api.sock"
	jailVsock     = "/vsock.sock"
)

func (f *firecracker) launch(m machine) (vm, error) {
	var files []jailFile
	if m.image != "" {
		files = append(files, jailFile{host: m.image, jailed: jailImage}, jailFile{host: m.disk, jailed: jailDisk, use: readWrite})
	}
	if !m.restores() {
		files = append(files, jailFile{host: m.kernel, jailed: jailKernel}, jailFile{host: m.initramfs, jailed: jailInitramfs})
	}
	if m.memory != "" {
		use := readOnly
		if m.saves() {
			use = output
		}
		files = append(files, jailFile{m.state, jailState, use}, jailFile{m.memory, jailMemory, use})
	}
	j, err := f.startJailed(m.dir, files)
	if err != nil {
		return nil, err
	}
	api := fcapi.New(func(ctx context.Context) (net.Conn, error) { return j.connect(ctx, jailAPI) })
	return &firecrackerVM{j, m, api, newConnections()}, nil
}

func (v *firecrackerVM) boot(ctx context.Context) error {
	m := fcapi.Machine{
		CPUs: v.machine.size.CPUs, MemoryMiB: v.machine.size.MemoryMB, Vsock: jailVsock,
		Kernel: jailKernel, Initramfs: jailInitramfs, Args: "reboot=k " + kernelArgs(),
	}
	if v.machine.image != "" {
		m.Image, m.Disk = jailImage, jailDisk
	}
	return v.api.Boot(ctx, m)
}

func (v *firecrackerVM) save(ctx context.Context) error {
	if err := v.api.Save(ctx, jailState, jailMemory, !hostSwaps()); err != nil {
		return err
	}
	// Another VMM will have this uid one day, and must not own what its siblings run.
	return errors.Join(os.Chown(v.machine.state, 0, 0), os.Chown(v.machine.memory, 0, 0))
}

func hostSwaps() bool {
	table, err := os.ReadFile("/proc/swaps")
	return err != nil || strings.Count(string(table), "\n") > 1
}

func (v *firecrackerVM) restore(ctx context.Context) error {
	err := v.api.Restore(ctx, jailState, jailMemory)
	if refusal, ok := errors.AsType[fcapi.Refusal](err); ok && v.machine.used {
		return sandbox.Refusal("Firecracker cannot restore the memory on this worker: " + string(refusal))
	}
	return err
}

func (v *firecrackerVM) pause(ctx context.Context) ([]byte, error) {
	v.conns.hold()
	if err := v.api.Pause(ctx, jailPaused); err != nil {
		return nil, err
	}
	state, err := v.take(jailPaused)
	if err != nil {
		return nil, err
	}
	defer state.Close()
	return readState(state)
}

func (v *firecrackerVM) resume(ctx context.Context) error {
	// Saving the state made the guest forget its connections, and nothing tells this end.
	defer v.conns.closeAndRelease()
	return v.api.Resume(ctx)
}

func (v *firecrackerVM) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	return v.conns.add(ctx, v.dialVsock)
}

func (v *firecrackerVM) dialVsock(ctx context.Context) (net.Conn, error) {
	conn, err := v.connect(ctx, jailVsock)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := fcapi.Connect(conn, vminit.Port); !stop() || err != nil {
		return nil, errors.Join(err, ctx.Err(), conn.Close())
	}
	return conn, nil
}
