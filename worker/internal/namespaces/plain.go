package namespaces

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agent"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/cpu"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var (
	errDestroyed = errors.New("the sandbox has been destroyed")
	errInitDied  = errors.New("the sandbox's first process has died")
)

// Plain is a sandbox that is little more than a fork of a template. It is also
// the agent.Wall of its agent, which runs in this process, and its own meter.
type Plain struct {
	*agent.Agent
	host   *Host
	server *server
	undo   sandbox.Undo

	// meter is whichever of group and sampler is set.
	meter   meter.Meter
	group   *cgroup.Group
	sampler *meter.Sampler
	// uid is the one that programs have.
	uid   int
	alarm alarm

	// mu keeps the descriptors from being closed, and their numbers reused, during a use.
	mu sync.RWMutex
	// init is a pidfd of process 1, root is the sandbox's /, and disk resizes its tmpfs.
	init, root, disk int
	destroyed        bool
	entered          bool
	diskMB           int64
	// ahead is the template among whose next sandboxes this one counts, until it has a job.
	ahead atomic.Pointer[template]
}

// Dial implements sandbox.Sandbox.
func (p *Plain) Dial(context.Context) (pb.Mux, error) {
	ours, theirs := pb.Local()
	go p.ServeMux(theirs)
	return ours, nil
}

// Meter implements sandbox.Sandbox.
func (p *Plain) Meter() meter.Meter { return p }

// Place implements sandbox.Sandbox.
func (p *Plain) Place() cpu.Place { return cpu.Place{Group: p.group, Proc: p.Root() + "/proc"} }

// Controller implements Sandbox.
func (p *Plain) Controller() meter.Controller { return p }

// Freeze implements sandbox.Sandbox.
func (p *Plain) Freeze(context.Context, bool) error { return sandbox.ErrCannotFreeze }

// Destroy implements sandbox.Sandbox.
func (p *Plain) Destroy() error { return p.undo.Run() }

func (p *Plain) use(descriptors func() error) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.destroyed {
		return errDestroyed
	}
	return descriptors()
}

// Root implements agent.Wall.
func (p *Plain) Root() string { return "/proc/self/fd/" + strconv.Itoa(p.root) }

// Owner implements agent.Wall.
func (p *Plain) Owner(bool) (uid, gid int) {
	if p.host.privileged {
		return p.uid, firstID
	}
	return os.Geteuid(), os.Getegid()
}

// Fork implements agent.Wall. The agent makes one call at a time.
func (p *Plain) Fork(ctx context.Context, name forkserver.Template, fds [4]int) (<-chan agent.Death, error) {
	template, err := p.server.template(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("load the %s template: %w", name, err)
	}
	words := "fork " + strconv.Itoa(p.uid)
	var alarm []int
	if !p.entered {
		words += " first"
		p.entered, alarm = true, []int{p.alarm.fd}
		if p.fetchesAhead(template) {
			words += " fetch"
		}
	}
	var entrances []int
	if p.group != nil {
		entrances, err = p.group.Entrances()
		defer forkserver.CloseAll(entrances)
		if err != nil {
			return nil, err
		}
	} else if words += " rlimit"; !p.host.privileged {
		words += " shared-uid"
	}
	deaths := make(chan agent.Death, 1)
	return deaths, p.use(func() error {
		return template.Send(words, slices.Concat([]int{p.init}, fds[:], entrances, alarm), func(answer forkserver.Answer) {
			deaths <- p.death(answer)
		})
	})
}

// death reads a template's report: a wait status, nanoseconds of CPU, and the monotonic clock.
func (p *Plain) death(report forkserver.Answer) agent.Death {
	if report.Err != nil {
		return agent.Death{Err: report.Err}
	}
	status, err := strconv.Atoi(report.Words[0])
	if cpu, _ := strconv.ParseInt(report.Words[1], 10, 64); p.sampler != nil {
		p.sampler.Exited(time.Duration(cpu))
	}
	at, _ := strconv.ParseInt(report.Words[2], 10, 64)
	death := agent.Death{Status: syscall.WaitStatus(status), At: ago(at), Err: err}
	if err == nil && death.Status.Signal() == syscall.SIGKILL {
		if death.Overdue = p.alarm.hasRung(); !death.Overdue {
			death.Err = p.Fallen()
		}
	}
	return death
}

// SetAlarm implements agent.Outside.
func (p *Plain) SetAlarm(due time.Time) {
	_ = p.use(func() error { return p.alarm.set(due) }) // It fails only once the sandbox has gone.
}

// Fallen implements agent.Outside. Process 1 takes the mounts and the programs
// with it well before its pidfd says that it has ended.
func (p *Plain) Fallen() error {
	return p.use(func() error {
		if proc.Ending(p.Root(), 1) {
			return errInitDied
		}
		return nil
	})
}

// Signal implements agent.Wall.
func (p *Plain) Signal(pid int, signal syscall.Signal) error {
	if pid <= 1 {
		return unix.EPERM
	}
	return p.use(func() error {
		// A folder of the sandbox's own /proc serves as a pidfd.
		fd, err := unix.Openat(p.root, "proc/"+strconv.Itoa(pid), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return unix.PidfdSendSignal(fd, signal, nil, 0)
	})
}

// Socket implements agent.Wall.
func (p *Plain) Socket(ctx context.Context, family int) (fd int, err error) {
	err = p.use(func() error {
		answer := p.server.channel.Call(ctx, "socket "+strconv.Itoa(family), p.init)
		if answer.Err != nil || len(answer.FDs) != 1 {
			return errors.Join(errors.New("make a socket in the sandbox"), answer.Err)
		}
		fd = answer.FDs[0]
		return nil
	})
	return fd, err
}

// Limit implements meter.Meter.
func (p *Plain) Limit(ctx context.Context, limits schema.Limits) error {
	p.leaveLine()
	return p.use(func() error {
		if limits.DiskMB != p.diskMB {
			err := unix.FsconfigSetString(p.disk, "size", strconv.FormatInt(limits.DiskMB<<20, 10))
			if err := errors.Join(err, unix.FsconfigReconfigure(p.disk)); err != nil {
				return fmt.Errorf("resize the disk: %w", err)
			}
			p.diskMB = limits.DiskMB
		}
		return p.meter.Limit(ctx, limits)
	})
}

// Count implements meter.Meter.
func (p *Plain) Count(ctx context.Context) (meter.Counters, error) { return p.meter.Count(ctx) }
