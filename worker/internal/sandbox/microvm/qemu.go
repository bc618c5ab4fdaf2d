package microvm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/qmp"
)

// qemu emulates the CPU, so it needs neither KVM nor root. It is for
// development: QEMU's authors do not count emulation as a security boundary.
type qemu struct{ path, version string }

func findQEMU(ctx context.Context) (vmm, error) {
	if runtime.GOARCH != "amd64" {
		return nil, unusable{"the QEMU backend runs on x86-64 only", "use --vmm firecracker on a host with KVM"}
	}
	path, version, err := findProgram(ctx, "qemu-system-x86_64", "install the qemu-system-x86 package")
	return qemu{path, version}, err
}

func (q qemu) traits() traits { return traits{name: QEMU, version: q.version, emulated: true} }

type qemuVM struct {
	*process
	control, guest net.Conn
	monitor        *qmp.Monitor
	// line is the guest's serial port, from the first dial on.
	line func() sandbox.Line
}

func (q qemu) launch(m machine) (_ vm, err error) {
	// QEMU asks for huge pages, which add some 3 MiB to an idle VM. The setting
	// can only be inherited, so it holds for the worker too.
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
	v := &qemuVM{}
	v.line = sync.OnceValue(func() sandbox.Line { return sandbox.NewLine(v.guest) })
	cmd := exec.Command(q.path, qemuArgs(m)...)
	cmd.Dir, cmd.Env = m.snapshot, []string{"PATH=" + os.Getenv("PATH")}
	for _, conn := range []*net.Conn{&v.control, &v.guest} {
		var theirs *os.File
		if *conn, theirs, err = socketPair(); err != nil {
			return nil, errors.Join(err, v.close())
		}
		defer theirs.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	}
	if v.process, err = start(cmd, nil); err != nil {
		return nil, errors.Join(err, v.close())
	}
	return v, nil
}

func qemuArgs(m machine) []string {
	memory := fmt.Sprintf("memory-backend-ram,id=ram,size=%dM", m.size.MemoryMB)
	if m.snapshot != "" {
		// The guest that is saved writes through to the file; its copies map it privately.
		memory = fmt.Sprintf("memory-backend-file,id=ram,size=%dM,mem-path=%s,share=%t", m.size.MemoryMB, memoryFile, m.saves())
	}
	args := []string{
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-S",
		"-machine", "microvm,memory-backend=ram,x-option-roms=off,rtc=on", "-bios", "qboot.rom",
		// Five-level paging and `rep movsb` are slow to emulate.
		"-accel", "tcg,tb-size=128", "-cpu", "max,la57=off,erms=off",
		"-smp", strconv.Itoa(m.size.CPUs), "-m", fmt.Sprint(m.size.MemoryMB), "-object", memory,
		"-chardev", "file,id=console,path=/dev/stdout,append=on", "-serial", "chardev:console",
		"-chardev", "socket,id=control,fd=3", "-mon", "chardev=control,mode=control",
		"-chardev", "socket,id=guest,fd=4", "-global", "virtio-mmio.force-legacy=false",
		"-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=guest",
	}
	if m.image != "" {
		disk := fmt.Sprint("driver=null-co,read-zeroes=on,size=", placeholderBytes)
		if m.disk != "" {
			disk = "format=raw,cache=unsafe,file=" + strings.ReplaceAll(m.disk, ",", ",,")
		}
		args = append(args,
			"-drive", "id=image,if=none,format=raw,readonly=on,file="+strings.ReplaceAll(m.image, ",", ",,"), "-device", "virtio-blk-device,drive=image",
			// The settings that would follow from the drive are fixed, so that a snapshot fits either.
			"-drive", "id=disk,if=none,werror=report,"+disk, "-device", "virtio-blk-device,drive=disk,write-cache=on")
	}
	if m.restores() {
		return append(args, "-incoming", "defer")
	}
	return append(args, "-kernel", m.kernel, "-initrd", m.initramfs,
		"-append", "reboot=t "+guestos.EmulatedArgs()+" "+kernelArgs())
}

func socketPair() (ours net.Conn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	defer file.Close()
	if ours, err = net.FileConn(file); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

func (v *qemuVM) boot(context.Context) (err error) {
	if v.monitor, err = qmp.Open(v.control); err != nil {
		return err
	}
	return v.monitor.Do("cont", qmp.Args{})
}

func (v *qemuVM) save(context.Context) error {
	if err := v.monitor.Do("stop", qmp.Args{}); err != nil {
		return err
	}
	if err := v.monitor.Migrate("migrate", "exec:cat >"+stateFile); err != nil {
		return err
	}
	// cat shares QEMU's stderr, so the file is whole once the process counts as ended.
	v.kill()
	<-v.exited
	return nil
}

func (v *qemuVM) restore(context.Context) (err error) {
	if v.monitor, err = qmp.Open(v.control); err != nil {
		return err
	}
	if err := v.monitor.Migrate("migrate-incoming", "exec:exec cat "+stateFile); err != nil {
		return err
	}
	return v.monitor.Do("cont", qmp.Args{})
}

func (v *qemuVM) dial(ctx context.Context) (io.ReadWriteCloser, error) { return v.line().Dial(ctx) }

func (v *qemuVM) close() error {
	for _, conn := range []net.Conn{v.control, v.guest} {
		if conn != nil {
			conn.Close()
		}
	}
	if v.process == nil {
		return nil
	}
	return v.process.close()
}
