package microvm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/qmp"
)

// qemu emulates the CPU, so it needs neither KVM nor root. It is for
// development: QEMU's authors do not count emulation as a security boundary.
type qemu struct {
	path, version string
	program       *os.File
}

func findQEMU(ctx context.Context) (vmm, error) {
	if runtime.GOARCH != "amd64" {
		return nil, unusable{"the QEMU backend runs on x86-64 only", "use --vmm firecracker on a host with KVM"}
	}
	path, version, err := findProgram(ctx, "qemu-system-x86_64", "install the qemu-system-x86 package")
	return &qemu{path: path, version: version}, err
}

// keep holds the file open. A copy would not find QEMU's firmware.
func (q *qemu) keep(string) (err error) {
	q.program, err = os.Open(q.path)
	return err
}

func (q *qemu) close() error {
	if q.program == nil {
		return nil
	}
	return q.program.Close()
}

func (q *qemu) traits() traits { return traits{name: QEMU, version: q.version, emulated: true} }

type qemuVM struct {
	*process
	control, guest net.Conn
	monitor        *qmp.Monitor
	machine        machine
	// paused is where QEMU writes its state, if the machine has a disk.
	paused *os.File
	// line is the guest's serial port, from the first dial on.
	line func() sandbox.Line
}

func (q *qemu) launch(m machine) (_ vm, err error) {
	// QEMU asks for huge pages, which add some 3 MiB to an idle VM. The setting
	// can only be inherited, so it holds for the worker too.
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
	if m.used && unix.Access(m.memory, unix.W_OK) != nil {
		// QEMU opens the file for writing, though it maps it privately.
		if err := os.Chmod(m.memory, 0o644); err != nil {
			return nil, err
		}
	}
	v := &qemuVM{machine: m}
	v.line = sync.OnceValue(func() sandbox.Line { return sandbox.NewLine(v.guest) })
	cmd := exec.Command(q.path, qemuArgs(m)...)
	cmd.Dir, cmd.Env = filepath.Dir(m.state), []string{"PATH=" + os.Getenv("PATH"), "STATE=./" + filepath.Base(m.state)}
	for _, conn := range []*net.Conn{&v.control, &v.guest} {
		var theirs *os.File
		if *conn, theirs, err = socketPair(); err != nil {
			return nil, errors.Join(err, v.close())
		}
		defer theirs.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	}
	if m.disk != "" {
		fd, err := unix.MemfdCreate("state", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, errors.Join(os.NewSyscallError("memfd_create", err), v.close())
		}
		v.paused = os.NewFile(uintptr(fd), "state")
		cmd.ExtraFiles = append(cmd.ExtraFiles, v.paused)
	}
	cmd.Path, cmd.ExtraFiles = fmt.Sprint("/proc/self/fd/", 3+len(cmd.ExtraFiles)), append(cmd.ExtraFiles, q.program)
	if v.process, err = start(cmd, nil); err != nil {
		return nil, errors.Join(err, v.close())
	}
	return v, nil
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

func (v *qemuVM) restore(ctx context.Context) (err error) {
	if v.monitor, err = qmp.Open(v.control); err != nil {
		return err
	}
	err = v.monitor.Migrate("migrate-incoming", `exec:exec cat "$STATE"`)
	if errors.Is(err, qmp.ErrMigration) && v.machine.used {
		return sandbox.Refusal("QEMU cannot restore the memory on this worker: " + err.Error())
	}
	if err == nil {
		err = v.monitor.Do("cont", qmp.Args{})
	}
	if err != nil || !v.machine.used {
		return err
	}
	line, err := sandbox.ResumeLine(ctx, v.guest, v.machine.parts)
	v.line = func() sandbox.Line { return line }
	return err
}

// pause uses a command that needs no Xen, despite its name. A migration would take along all memory that is mapped privately.
func (v *qemuVM) pause(context.Context) ([]byte, error) {
	if err := v.monitor.Do("stop", qmp.Args{}); err != nil {
		return nil, err
	}
	if err := v.monitor.Do("xen-save-devices-state", qmp.Args{"filename": "/proc/self/fd/5", "live": false}); err != nil {
		return nil, err
	}
	return readState(v.paused)
}

func (v *qemuVM) resume(context.Context) error { return v.monitor.Do("cont", qmp.Args{}) }

func (v *qemuVM) dial(context.Context) (io.ReadWriteCloser, error) { return v.line().Connect() }

func (v *qemuVM) close() error {
	for _, conn := range []net.Conn{v.control, v.guest} {
		if conn != nil {
			conn.Close()
		}
	}
	v.paused.Close()
	if v.process == nil {
		return nil
	}
	return v.process.close()
}
