package pid1

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
)

// wall is the agent.Wall, and the agent.Spawner, of process 1.
type wall struct {
	Config
	userNS, rootNS int
	filter         *unix.SockFprog
	sampler        *meter.Sampler
	// processes is the limit that the sampler was last given.
	processes atomic.Int64

	// mu is held from a fork until its pid is in waiting, so no exit is missed.
	mu      sync.Mutex
	waiting map[int]chan<- agent.Death
	// early holds the deaths of strangers while a template forks, as one may be that fork.
	early map[int]agent.Death

	// The agent asks for one fork at a time.
	template *forkserver.Channel
	loaded   forkserver.Template
	// templates holds the pid of each live template.
	templates sync.Map
}

func newWall(config Config) (*wall, error) {
	w := &wall{Config: config, waiting: map[int]chan<- agent.Death{}}
	for _, fd := range config.Cgroup {
		unix.CloseOnExec(fd)
	}
	// While this number is taken, no descriptor that a new process needs can have it.
	if err := unix.Dup3(2, agent.ControlFD, unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	if config.Users != SameUser {
		whole := syscalls.Whole
		if config.Users == OneID { // programs have the agent's uid on the host
			whole = syscalls.WholeWithOwnLimits
		}
		filter, err := whole()
		if err != nil {
			return nil, err
		}
		w.filter = syscalls.Program(filter)
	}
	if config.Sample {
		w.sampler = &meter.Sampler{Signal: w.Signal, FilesInMemory: config.FilesInMemory, OwnKernel: config.OwnKernel}
	}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go func() {
		for range deaths {
			w.reap()
		}
	}()
	if err := w.makeNamespaces(); err != nil {
		return nil, err
	}
	if config.GVisor && config.AllowRoot {
		return w, w.serveSudo()
	}
	return w, w.welcomeTemplate()
}

func (w *wall) reap() {
	for {
		var (
			status syscall.WaitStatus
			usage  syscall.Rusage
		)
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, &usage)
		if pid <= 0 {
			return
		}
		if w.sampler != nil {
			w.sampler.Exited(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()))
		}
		w.templates.Delete(pid)
		w.mu.Lock()
		if waiter := w.waiting[pid]; waiter != nil {
			waiter <- agent.Death{Status: status}
			delete(w.waiting, pid)
		} else if w.early != nil {
			w.early[pid] = agent.Death{Status: status}
		}
		w.mu.Unlock()
	}
}

// expect returns where a child's death will be told. The caller holds the lock.
func (w *wall) expect(pid int) <-chan agent.Death {
	deaths := make(chan agent.Death, 1)
	if death, dead := w.early[pid]; dead {
		deaths <- death
	} else {
		w.waiting[pid] = deaths
	}
	return deaths
}

// Root implements agent.Wall.
func (w *wall) Root() string { return "/" }

// Signal implements agent.Wall.
func (w *wall) Signal(pid int, signal syscall.Signal) error {
	if _, ours := w.templates.Load(pid); ours || pid <= 1 {
		return syscall.EPERM
	}
	return syscall.Kill(pid, signal)
}

// Socket implements agent.Wall.
func (w *wall) Socket(_ context.Context, family int) (int, error) {
	return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}

// sampled is the wall of an agent that meters its programs.
type sampled struct {
	*wall
	meter.Controller
}

func (s sampled) Limit(ctx context.Context, limits schema.Limits) error {
	s.processes.Store(limits.Processes)
	return s.Controller.Limit(ctx, limits)
}
