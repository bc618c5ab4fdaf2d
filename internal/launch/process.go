package launch

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// stopTimeout is longer than a worker's default time to drain.
const stopTimeout = 90 * time.Second

// Process is one start of a program.
type Process struct {
	Name  string
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Start runs a command with its output added to the log of that name. The
// caller's SANDFLEET_ settings, which describe some other fleet, do not reach it.
func (l *Launcher) Start(name string, cmd *exec.Cmd) (*Process, error) {
	p := &Process{Name: name, cmd: cmd, log: l.Path("logs", name+".log"), ended: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "SANDFLEET_") && !strings.HasPrefix(setting, "SANDFLEET_IMAGE_STORE=")
	}), cmd.Env...)
	// Ctrl-C reaches only the launcher, which then stops its processes in order.
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid = true
	endWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	go func() {
		_ = cmd.Wait() // The outcome stays in cmd.ProcessState.
		close(p.ended)
	}()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.processes = append(l.processes, p)
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process without warning, and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Wait returns the exit code, and false if the process had to be killed.
func (p *Process) Wait(timeout time.Duration) (code int, inTime bool) {
	kill := time.AfterFunc(timeout, func() { p.Signal(syscall.SIGKILL) })
	<-p.ended
	return p.cmd.ProcessState.ExitCode(), kill.Stop()
}

// Stop asks the process to end, and waits. It is an error if the process
// fails, or takes so long that it has to be killed.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT)
	if _, inTime := p.Wait(stopTimeout); !inTime {
		return fmt.Errorf("%s was still running %v after SIGTERM", p.Name, stopTimeout)
	}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status == 0 || status.Signal() == syscall.SIGTERM {
		return nil
	}
	return p.Err()
}

// EndedError says that a process which should be running is not.
type EndedError struct{ message string }

func (e *EndedError) Error() string { return e.message }

// Err is nil while the process runs, and then an *EndedError with the end of its log.
func (p *Process) Err() error {
	if p.Running() {
		return nil
	}
	log := p.Log()
	return &EndedError{fmt.Sprintf("%s ended (%v); its log ends:\n%s", p.Name, p.cmd.ProcessState, log[max(0, len(log)-1500):])}
}

// Log returns what every process of this name has written.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.log)
	return string(log)
}

// Run runs a short command to its end. An error holds its output.
func Run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(string(output)))
	}
	return nil
}
