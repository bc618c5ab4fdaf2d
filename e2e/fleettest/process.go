// Package fleettest starts real fleets for tests: the sandfleet binary as
// separate processes, on free loopback ports.
package fleettest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
)

// timeout is generous, since tests share small machines with compilers.
const timeout = 2 * time.Minute

// Process is a running sandfleet command.
type Process struct {
	launcher *launch.Launcher
	process  *launch.Process
	// lastLog is set once the process has been stopped, and its folder removed.
	lastLog atomic.Pointer[string]
}

// Start runs a sandfleet command with more NAME=value settings, until the test ends.
func Start(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	p, err := start(build, env, args)
	return own(t, p, err)
}

func start(binary func() (string, error), env, args []string) (*Process, error) {
	path, err := binary()
	if err != nil {
		return nil, err
	}
	// Default data folders go here, in a path short enough for Unix sockets.
	l, err := launch.New("sf", launch.Programs{Sandfleet: path})
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Env = slices.Concat(os.Environ(), []string{"XDG_STATE_HOME=" + l.Dir}, env)
	process, err := l.Start("sandfleet "+args[0], cmd)
	if err != nil {
		return nil, errors.Join(err, l.Close(false))
	}
	return &Process{launcher: l, process: process}, nil
}

func own(t testing.TB, p *Process, err error) *Process {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if p.Stop(); t.Failed() {
			log := p.Log()
			t.Logf("%s:\n%s", p.process.Name, log[max(0, len(log)-8<<10):])
		}
	})
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.process.PID() }

// Log returns stdout and stderr so far.
func (p *Process) Log() string {
	log := p.process.Log()
	if last := p.lastLog.Load(); last != nil {
		return *last
	}
	return log
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal os.Signal) { p.process.Signal(signal) }

// Wait returns the exit code. It kills a process that takes too long to end.
func (p *Process) Wait() int {
	code, _ := p.process.Wait(timeout)
	return code
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() {
	_ = p.process.Stop() // A test that cares asks Wait for the exit code.
	p.lastLog.Store(new(p.Log()))
	_ = p.launcher.Close(false)
}

// Kill sends SIGKILL and waits. A worker then leaves its cgroups behind, for the
// next one with the same --data-dir to sweep.
func (p *Process) Kill() { p.process.Kill() }

// Await returns the last group of a pattern, once the log matches it.
func (p *Process) Await(pattern string) (string, error) {
	var match []string
	expression := regexp.MustCompile(pattern)
	if err := p.until(strconv.Quote(pattern), func() bool { match = expression.FindStringSubmatch(p.Log()); return match != nil }); err != nil {
		return "", err
	}
	return match[len(match)-1], nil
}

func (p *Process) until(what string, holds func() bool) error {
	return launch.Await(context.Background(), what, timeout, func(context.Context) error {
		ended := p.process.Err() // Taken first, so that a process's last words count.
		switch {
		case holds():
			return nil
		case ended != nil:
			return fmt.Errorf("wait for %s: %w", what, ended)
		}
		return fmt.Errorf("the log so far:\n%s", p.Log())
	})
}
