package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// process is a running VMM that cannot outlive the worker.
type process struct {
	cmd     *exec.Cmd
	console *console
	// lifeline is the far end of the VMM's stdin. See tether.
	lifeline *os.File
	exited   chan struct{}
	// used is set once a job may have reached the guest, and so its console.
	used atomic.Bool
}

// start runs cmd from a thread that belongs to it alone and ends with it. The
// thread first calls setup, if given, which may move it to new namespaces.
func start(cmd *exec.Cmd, setup func() error) (*process, error) {
	stdin, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	p := &process{cmd: cmd, console: newConsole(), lifeline: lifeline, exited: make(chan struct{})}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, p.console, p.console
	// A group of its own keeps a Ctrl-C from it while the worker drains.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started := make(chan error, 1)
	thread.Go(func() {
		defer close(p.exited)
		var err error
		if setup != nil {
			err = setup()
		}
		if err == nil {
			err = cmd.Start()
		}
		if started <- err; err == nil {
			_ = cmd.Wait() // within reports how it ended
		}
	})
	if err := <-started; err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	if err := tether(stdin, cmd.Process.Pid); err != nil && !errors.Is(err, unix.ESRCH) { // it may have ended already
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

// tether has the kernel kill pid when the other end of its stdin closes, as it
// does however the worker ends. The usual parent-death signal is not enough: it
// is forgotten when the jailer changes uid.
func tether(stdin *os.File, pid int) error {
	for _, setting := range [][2]int{{unix.F_SETOWN, pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(stdin.Fd(), setting[0], setting[1]); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	return nil
}

func (p *process) child() *process { return p }

func (p *process) kill() { _ = p.cmd.Process.Kill() } // fails only if it has ended

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) close() error {
	p.kill()
	<-p.exited
	return p.lifeline.Close()
}

// await returns once the guest has printed text.
func (p *process) await(text string) error {
	for {
		found, changed := p.console.find(text)
		if found {
			return nil
		}
		select {
		case <-changed:
		case <-p.exited:
			if found, _ := p.console.find(text); found {
				return nil
			}
			return errors.New("the VM stopped")
		}
	}
}

// within calls do, and kills the VMM if ctx ends first. After an error the VMM is
// dead, and the error quotes its last words unless a job has reached the guest.
func (p *process) within(ctx context.Context, do func() error) error {
	stop := context.AfterFunc(ctx, p.kill)
	err := do()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err == nil {
		return nil
	}
	p.kill()
	<-p.exited
	if p.used.Load() {
		return fmt.Errorf("%w (%v)", err, p.cmd.ProcessState)
	}
	return fmt.Errorf("%w (%v; console: %q)", err, p.cmd.ProcessState, p.console.tail())
}
