//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
)

// stopGrace is how long the program has to end once it has been told to.
const stopGrace = 2 * time.Minute

// emulate returns the program's exit code. When ctx ends, the program gets SIGTERM.
func emulate(ctx context.Context, o options) (int, error) {
	var listeners []net.Listener
	for _, address := range o.forwards {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return 0, err
		}
		defer listener.Close()
		listeners = append(listeners, listener)
	}
	c, err := gather(ctx, o)
	if err != nil {
		return 0, err
	}
	link, stop, err := startQEMU(c, o.memoryMB)
	if err != nil {
		return 0, err
	}
	defer stop()
	session, err := yamux.Client(link, patient())
	if err != nil {
		return 0, err
	}
	s, err := openStreams(session.Open)
	if err != nil {
		return 0, err
	}
	for i, listener := range listeners {
		go forward(listener, o.forwards[i], session)
	}
	return supervise(ctx, s, stop)
}

func supervise(ctx context.Context, s streams, stop func()) (int, error) {
	booting := context.AfterFunc(ctx, stop)
	_, err := s.receive()
	if !booting() {
		return 0, nil
	}
	if err == nil {
		err = s.send(time.Now().UnixNano())
	}
	if err != nil {
		return 0, fmt.Errorf("the emulated host did not boot: %w", err)
	}
	context.AfterFunc(ctx, func() {
		time.AfterFunc(stopGrace, stop)
		_ = s.send(int64(syscall.SIGTERM)) // receive reports a broken link
	})
	go nudge(s)
	var output sync.WaitGroup
	output.Go(func() { _, _ = io.Copy(os.Stdout, s.stdout) })
	output.Go(func() { _, _ = io.Copy(os.Stderr, s.stderr) })
	code, err := s.receive()
	output.Wait()
	if err != nil {
		return 0, fmt.Errorf("the emulated host stopped before the program did: %w", err)
	}
	return int(code), nil
}

// nudge gives the machine an interrupt twice a second. While it runs a nested
// guest it can miss its timer's, and would then sleep until some other came.
func nudge(s streams) {
	for s.send(0) == nil {
		time.Sleep(500 * time.Millisecond)
	}
}

func forward(listener net.Listener, address string, session *yamux.Session) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			stream, err := session.Open()
			if err == nil {
				_, err = fmt.Fprintln(stream, address)
			}
			if err != nil {
				conn.Close()
				return
			}
			join(conn.(*net.TCPConn), stream, stream)
		}()
	}
}

// startQEMU returns the machine's serial port, and a function that ends the machine.
func startQEMU(c contents, memoryMB int) (link io.ReadWriteCloser, stop func(), err error) {
	initramfs, err := unlinkedInitramfs(c)
	if err != nil {
		return nil, nil, err
	}
	defer initramfs.Close()
	// One CPU: QEMU's emulation of AMD's virtualization is dependable only so.
	cmd := exec.Command("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
		"-machine", "q35,sata=off,smbus=off", "-accel", "tcg", "-cpu", "max,la57=off,erms=off", "-smp", "1", "-m", strconv.Itoa(memoryMB),
		"-kernel", c.kernel.Path, "-initrd", "/dev/fd/3",
		"-append", strings.Join([]string{guestos.Args(), guestos.EmulatedArgs(), initVariable + "=1"}, " "),
		"-drive", "if=virtio,format=raw,readonly=on,file="+strings.ReplaceAll(c.disk, ",", ",,"),
		"-chardev", "file,id=console,path=/dev/stderr,append=on", "-serial", "chardev:console",
		"-chardev", "stdio,id=link,signal=off", "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=link")
	// The wrapper makes stderr a pipe, which QEMU can open by name.
	cmd.Stderr, cmd.ExtraFiles = io.MultiWriter(os.Stderr), []*os.File{initramfs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	var pipes struct {
		io.Reader
		io.WriteCloser
	}
	if pipes.WriteCloser, err = cmd.StdinPipe(); err != nil {
		return nil, nil, err
	}
	if pipes.Reader, err = cmd.StdoutPipe(); err != nil {
		return nil, nil, err
	}
	runtime.LockOSThread() // the parent-death signal follows the thread
	if err := cmd.Start(); err != nil {
		return nil, nil, fmt.Errorf("%w; install the qemu-system-x86 package", err)
	}
	return pipes, sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}), nil
}

// unlinkedInitramfs returns a file with no name, which no crash can leave behind.
func unlinkedInitramfs(c contents) (*os.File, error) {
	dir, err := os.MkdirTemp("", "kvmhost-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "initramfs")
	if err := c.initramfs.Write(path, c.kernel); err != nil {
		return nil, err
	}
	return os.Open(path)
}
