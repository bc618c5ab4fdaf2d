//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
)

const drive = "/dev/vda"

// beInit does not return. The host ends the machine once it has the exit code.
func beInit() {
	if err := serve(); err != nil {
		fmt.Println("kvmhost's init:", err)
	}
	os.Exit(1)
}

func serve() error {
	if err := guestos.Enter(); err != nil {
		return err
	}
	var p plan
	encoded, err := os.ReadFile(planPath)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(encoded, &p); err != nil {
		return err
	}
	if err := errors.Join(p.showImage(), raiseLoopback(), tune(), unix.Sethostname([]byte("kvmhost"))); err != nil {
		return err
	}
	port, err := guestos.OpenSerialPort()
	if err != nil {
		return err
	}
	session, err := yamux.Server(port, patient())
	if err != nil {
		return err
	}
	s, err := openStreams(session.Accept)
	if err != nil {
		return err
	}
	go connectForwards(session)
	if err := errors.Join(setClock(s), p.run(s)); err != nil {
		return err
	}
	<-session.CloseChan()
	return nil
}

// showImage completes the store, and lends the machine the image's shell and tools.
func (p plan) showImage() error {
	err := errors.Join(
		guestos.MountDisk(drive, p.Root),
		os.MkdirAll(filepath.Dir(p.Disk), 0o755), os.Symlink(drive, p.Disk), os.Chmod(drive, 0o644))
	for _, path := range lent {
		name := filepath.Base(path)
		script := fmt.Appendf(nil, "#!/bin/sh\nexec %[1]s/ld-linux* --library-path %[1]s %[1]s/%[2]s \"$@\"\n", lentDir, name)
		err = errors.Join(err, os.WriteFile(filepath.Join(binDir, name), script, 0o755))
	}
	for _, dir := range []string{"/bin", "/lib", "/lib64", "/usr"} {
		err = errors.Join(err, os.Symlink(p.Root+dir, dir))
	}
	return err
}

// tune spares the one CPU some waste. Every guest that is switched to starts with
// a timer tick, which under emulation takes most of a usual time slice.
func tune() error {
	return errors.Join(
		unix.Mount("debugfs", "/sys/kernel/debug", "debugfs", 0, ""),
		os.WriteFile("/sys/kernel/debug/sched/base_slice_ns", []byte("50000000"), 0),
		os.WriteFile("/sys/module/kvm/parameters/halt_poll_ns", []byte("0"), 0))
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

// setClock improves on the machine's own clock, which knows only whole seconds.
func setClock(s streams) error {
	if err := s.send(0); err != nil {
		return err
	}
	nanos, err := s.receive()
	if err != nil {
		return err
	}
	now := unix.NsecToTimeval(nanos)
	return unix.Settimeofday(&now)
}

func (p plan) run(s streams) error {
	cmd := exec.Command(p.Argv[0], p.Argv[1:]...)
	cmd.Env = []string{"PATH=" + binDir + ":/usr/bin:/bin", "HOME=/root", vmimages.StoreEnv + "=" + storeDir}
	cmd.Stdout, cmd.Stderr = s.stdout, s.stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for signal, err := s.receive(); err == nil; signal, err = s.receive() {
			_ = cmd.Process.Signal(syscall.Signal(signal)) // it may have ended, and signal 0 does nothing
		}
	}()
	_ = cmd.Wait() // the exit code says it all
	return errors.Join(s.stdout.Close(), s.stderr.Close(), s.send(int64(cmd.ProcessState.ExitCode())))
}

func connectForwards(session *yamux.Session) {
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		go func() {
			in := bufio.NewReader(stream)
			address, _ := in.ReadString('\n') // half an address fails to dial
			conn, err := net.Dial("tcp", strings.TrimSpace(address))
			if err != nil {
				stream.Close()
				return
			}
			join(conn.(*net.TCPConn), stream, in)
		}()
	}
}
