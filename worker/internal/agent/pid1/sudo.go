package pid1

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// gVisor ignores setuid bits. There, the first sudo on PATH is this binary, which
// asks the agent to start the image's own sudo as root.
//
// The caller sends one byte with its three streams attached, and a sudoCall. The agent answers with
// one byte. The caller then sends the number of each signal that it gets, and the agent the wait status.
const (
	sudoRole    = "sudo"
	sudoAddress = "@sandfleet-sudo"
	sudoProgram = "/usr/bin/sudo"
	// mostSudoBytes is above what the kernel lets arguments and variables take.
	mostSudoBytes = 8 << 20
	// mostStarting bounds the calls that are being read, and mostSignalBytes what each sends afterwards.
	mostStarting, mostSignalBytes = 32, 64 << 10
)

type sudoCall struct {
	// As bytes, since they need not be UTF-8.
	Args, Env [][]byte
	Dir       []byte
}

func init() { selfexe.Register(sudoRole, askForSudo) }

// SudoScript returns the file that stands in for sudo, given the arguments that run this binary.
func SudoScript(self []string) string {
	return fmt.Sprintf("#!/bin/sh\n%s=%s GOMAXPROCS=1 exec %s \"$@\"\n", selfexe.RoleVariable, sudoRole, strings.Join(self, " "))
}

func askForSudo() error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: sudoAddress})
	if err != nil {
		return errors.New("root is not allowed in this sandbox")
	}
	dir, err := os.Getwd()
	if err := errors.Join(err, os.Unsetenv(selfexe.RoleVariable), os.Unsetenv("GOMAXPROCS")); err != nil {
		return err
	}
	call := sudoCall{Dir: []byte(dir)}
	for _, arg := range os.Args[1:] {
		call.Args = append(call.Args, []byte(arg))
	}
	for _, setting := range os.Environ() {
		call.Env = append(call.Env, []byte(setting))
	}
	signals, out := make(chan os.Signal, 4), json.NewEncoder(conn)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(0, 1, 2), nil); err != nil {
		return err
	}
	if err := out.Encode(call); err != nil {
		return err
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("the sandbox could not start it: %w", err)
	}
	go func() {
		for got := range signals {
			_ = out.Encode(got)
		}
	}()
	var status syscall.WaitStatus
	if err := json.NewDecoder(conn).Decode(&status); err != nil {
		return fmt.Errorf("the sandbox lost track of it: %w", err)
	}
	if status.Signaled() {
		os.Exit(128 + int(status.Signal()))
	}
	os.Exit(status.ExitStatus())
	return nil
}

func (w *wall) serveSudo() error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: sudoAddress})
	if err != nil {
		return err
	}
	go acceptSudos(listener, w.startSudo)
	return nil
}

func acceptSudos(listener *net.UnixListener, start func(*net.UnixConn) (int, <-chan agent.Death, error)) {
	for starting := make(chan struct{}, mostStarting); ; {
		starting <- struct{}{}
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			pid, deaths, err := start(conn)
			if <-starting; err == nil {
				attendSudo(conn, pid, deaths)
			}
		}()
	}
}

func attendSudo(conn *net.UnixConn, pid int, deaths <-chan agent.Death) {
	if _, err := conn.Write([]byte{0}); err != nil {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
		return
	}
	in := json.NewDecoder(io.LimitReader(conn, mostSignalBytes))
	signals, done := make(chan syscall.Signal), make(chan struct{})
	defer close(done)
	go func() {
		for got := syscall.Signal(0); got != syscall.SIGKILL; {
			if in.Decode(&got) != nil {
				got = syscall.SIGKILL // its caller has died
			}
			select {
			case signals <- got:
			case <-done:
				return
			}
		}
	}()
	for {
		select {
		case got := <-signals:
			_ = syscall.Kill(-pid, got)
		case death := <-deaths:
			_ = json.NewEncoder(conn).Encode(death.Status)
			return
		}
	}
}

func (w *wall) startSudo(conn *net.UnixConn) (int, <-chan agent.Death, error) {
	_, fds, err := forkserver.ReceiveFDs(conn, make([]byte, 1))
	defer forkserver.CloseAll(fds)
	var call sudoCall
	if err != nil || len(fds) != 3 || json.NewDecoder(io.LimitReader(conn, mostSudoBytes)).Decode(&call) != nil {
		return 0, nil, errors.New("not a call from sudo")
	}
	launch := agent.Launch{Argv: []string{sudoProgram}, Env: map[string]string{}, Dir: string(call.Dir), Root: true, Processes: w.processes.Load()}
	for _, arg := range call.Args {
		launch.Argv = append(launch.Argv, string(arg))
	}
	for _, setting := range call.Env {
		name, value, _ := strings.Cut(string(setting), "=")
		launch.Env[name] = value
	}
	return w.Spawn(launch, [4]int{fds[0], fds[1], fds[2]})
}
