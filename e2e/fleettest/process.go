// Package fleettest starts real fleets for tests: the sandfleet binary as
// separate processes, on free loopback ports.
package fleettest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience is generous, since tests share small machines with compilers.
const patience = 2 * time.Minute

// build links the binary into the checkout, where the Go tool leaves it alone
// while it is up to date. The lock keeps test packages from doing so at once.
var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("SANDFLEET_BIN"); path != "" {
		return path, nil
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	lock, err := os.Open(root)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", "sandfleet")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/sandfleet")
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build sandfleet: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns $SANDFLEET_BIN, or else the binary built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Process is a running sandfleet command.
type Process struct {
	cmd    *exec.Cmd
	output output
	exited chan struct{}
	// dir is removed once the process has been stopped.
	dir string
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

// Start runs a sandfleet command with more NAME=value settings, until the test ends.
func Start(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	p, err := start(env, args)
	return own(t, p, err)
}

func start(env, args []string) (*Process, error) {
	path, err := build()
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.Command(path, args...), exited: make(chan struct{})}
	// Default data folders go here, in a path short enough for Unix sockets.
	if p.dir, err = os.MkdirTemp("", "sf"); err != nil {
		return nil, err
	}
	if err := os.Chmod(p.dir, 0o755); err != nil {
		return nil, err
	}
	p.cmd.Env = append(append(os.Environ(), "XDG_STATE_HOME="+p.dir), env...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = &p.output, &p.output, time.Second
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func own(t testing.TB, p *Process, err error) *Process {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if p.Stop(); t.Failed() {
			log := p.Log()
			t.Logf("sandfleet %s:\n%s", p.cmd.Args[1], log[max(0, len(log)-8<<10):])
		}
	})
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns stdout and stderr so far.
func (p *Process) Log() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait returns the exit code. It kills a process that takes too long to end.
func (p *Process) Wait() int {
	defer time.AfterFunc(patience, func() { p.Signal(syscall.SIGKILL) }).Stop()
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() {
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT)
	p.Wait()
	_ = os.RemoveAll(p.dir)
}

// Kill sends SIGKILL and waits. A worker then leaves its cgroups behind, for the
// next one with the same --data-dir to sweep.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Await returns the last group of a pattern, once the log matches it.
func (p *Process) Await(pattern string) (string, error) {
	var match []string
	expression := regexp.MustCompile(pattern)
	if err := p.until(func() bool { match = expression.FindStringSubmatch(p.Log()); return match != nil }); err != nil {
		return "", fmt.Errorf("wait for %q: %w", pattern, err)
	}
	return match[len(match)-1], nil
}

func (p *Process) until(holds func() bool) error {
	for limit := time.After(patience); !holds(); {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-limit:
			return fmt.Errorf("gave up after %v:\n%s", patience, p.Log())
		case <-p.exited:
			if holds() {
				return nil
			}
			return fmt.Errorf("the process has ended:\n%s", p.Log())
		}
	}
	return nil
}
