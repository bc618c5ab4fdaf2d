// Package launch runs the real programs of a fleet as child processes, for tests,
// the benchmarks and the drill.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"
)

// Programs gives the path of each program that a fleet is made of.
type Programs struct{ Sandfleet, NATS string }

// Flags lets a command line choose the programs.
func (p *Programs) Flags(flags *pflag.FlagSet) {
	flags.StringVar(&p.Sandfleet, "sandfleet", "bin/sandfleet", "`path` of the binary under test")
	flags.StringVar(&p.NATS, "nats-server", "nats-server", "`path` of the NATS server")
}

// Launcher owns a folder and every process started through it.
type Launcher struct {
	Programs
	Dir string

	mu        sync.Mutex
	processes []*Process
}

// New makes the folder under $TMPDIR, else under /var/tmp: /tmp may be in
// memory, where fsync costs nothing.
func New(name string, programs Programs) (*Launcher, error) {
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), name+"-")
	if err != nil {
		return nil, err
	}
	l := &Launcher{Programs: programs, Dir: dir}
	return l, errors.Join(os.Chmod(dir, 0o755), os.Mkdir(l.Path("logs"), 0o700))
}

// Path returns a path in the launcher's folder.
func (l *Launcher) Path(elements ...string) string {
	return filepath.Join(append([]string{l.Dir}, elements...)...)
}

// Close stops what still runs, last first, and removes the folder. With
// keepLogs it leaves Path("logs").
func (l *Launcher) Close(keepLogs bool) error {
	var problems []error
	for _, p := range slices.Backward(l.Processes()) {
		if p.Running() {
			problems = append(problems, p.Stop())
		}
	}
	if !keepLogs {
		return errors.Join(append(problems, os.RemoveAll(l.Dir))...)
	}
	entries, err := os.ReadDir(l.Dir)
	for _, entry := range entries {
		if entry.Name() != "logs" {
			problems = append(problems, os.RemoveAll(l.Path(entry.Name())))
		}
	}
	return errors.Join(append(problems, err)...)
}

// Processes lists every process that was started, ended or not.
func (l *Launcher) Processes() []*Process {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.processes)
}

// FreePorts returns different loopback ports that nobody listens on.
func FreePorts(n int) ([]int, error) {
	ports := make([]int, n)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}

// Await calls check until it returns nil. If the timeout runs out first, the
// error names what was awaited and holds the last complaint.
func Await(ctx context.Context, what string, timeout time.Duration, check func(context.Context) error) error {
	deadline := time.Now().Add(timeout)
	for pause := 10 * time.Millisecond; ; pause = min(pause+pause/8, 100*time.Millisecond) {
		try, cancel := context.WithTimeout(ctx, 3*time.Second)
		err := check(try)
		cancel()
		if err == nil {
			return nil
		}
		if _, ended := errors.AsType[*EndedError](err); ended {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s: %w", timeout, what, err)
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Sleep returns early, with the cause, if ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
