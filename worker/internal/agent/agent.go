// Package agent runs programs and moves files in one sandbox, for a host that
// speaks agentproto. It owns the sandbox's processes and their output, so the
// host may hang up and connect again at any time.
//
// The agent is the sandbox's process 1 (package pid1), except around a plain
// fork of a template, where it works from outside and no process is spent on it.
package agent

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// Config describes an agent's sandbox.
type Config struct {
	Runtime languages.Runtime
	// Disk is set if the root is writable, so that what a template loaded can change.
	Disk bool
	// AllowRoot is set if programs and file calls may have root's rights.
	AllowRoot bool
	// Changed is set if the root differs from the image from the start.
	Changed bool
	// Nice lowers the priority of cells and commands, where no cgroup can put jobs first.
	Nice bool `json:",omitempty"`
}

// Agent serves one sandbox. It is safe for concurrent use.
type Agent struct {
	Config
	wall  Wall
	files *files

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	// forking guards the three below, and is held until a new process is in live.
	forking  sync.Mutex
	spare    *process
	template forkserver.Template
	prepared bool

	mu sync.Mutex
	// live holds the processes that the agent started, by process id.
	live    map[int]*process
	runs    map[uint64]*run
	kernels map[kernelName]*process
	watches map[uint64]*watch
	// changed is set once the image's files may have been changed.
	changed bool
	// listener is the proxy port, and tunnels the connection that it leads to.
	listener net.Listener
	tunnels  pb.Mux
	trusted  map[string][]byte
	kept     []keptFile
}

// New returns the agent of a sandbox.
func New(wall Wall, config Config) *Agent {
	a := &Agent{
		Config: config, wall: wall, files: newFiles(wall), template: forkserver.Plain, changed: config.Changed,
		live: map[int]*process{}, runs: map[uint64]*run{}, kernels: map[kernelName]*process{}, watches: map[uint64]*watch{},
	}
	a.life, a.end = context.WithCancel(context.Background())
	return a
}

// Close ends every connection and frees what the agent holds. Ending the
// sandbox's processes is left to whoever built the wall.
func (a *Agent) Close() {
	a.mu.Lock()
	a.end()
	a.mu.Unlock()
	a.closeProcesses() // a call may be stuck on one of their pipes
	a.work.Wait()
	a.closeProcesses()
	a.suspendWatches(true)
	a.files.close()
	if a.listener != nil {
		_ = a.listener.Close()
	}
}

// reset returns a sandbox without a disk to how it began.
func (a *Agent) reset(ctx context.Context) error {
	a.forking.Lock()
	a.spare = nil
	template := a.template
	a.forking.Unlock()
	if err := a.killAll(ctx); err != nil {
		return err
	}
	a.closeProcesses()
	if err := a.files.wipe(); err != nil {
		return fmt.Errorf("delete the last case's files: %w", err)
	}
	if err := cmp.Or(a.trust(), a.restore()); err != nil {
		return err
	}
	return a.Prepare(ctx, template)
}

func (a *Agent) closeProcesses() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for pid, p := range a.live {
		p.close()
		delete(a.live, pid)
	}
}

// markChanged reports whether the image's files may have been changed before now.
func (a *Agent) markChanged() (before bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before, a.changed = a.changed, a.Disk
	return before
}

func (a *Agent) hasChanged() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.changed
}

// pause waits for a moment, or returns the error of a context that has ended.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
