package cage

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var errDestroyed = errors.New("the sandbox has been destroyed")

// Cage is one sandbox: a guest.Box and a guest.Meter.
type Cage struct {
	host   *Host
	warden *warden
	undo   sandbox.Undo

	// meter is whichever of group and sampler is set.
	meter   guest.Meter
	group   *cgroup.Group
	sampler *sampler
	// uid is the one that programs have.
	uid int

	// mu keeps the descriptors from being closed, and their numbers reused, during a use.
	mu sync.RWMutex
	// init is a pidfd of process 1, root is the sandbox's /, and disk resizes its tmpfs.
	init, root, disk int
	destroyed        bool
	entered          bool
	diskMB           int64
}

// Destroy kills every process and frees the cage. Its Runner must have stopped.
func (c *Cage) Destroy() error { return c.undo.Run() }

// Kill ends every process, and frees nothing.
func (c *Cage) Kill() {
	_ = c.use(func() error { return unix.PidfdSendSignal(c.init, unix.SIGKILL, nil, 0) })
}

func (c *Cage) use(descriptors func() error) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.destroyed {
		return errDestroyed
	}
	return descriptors()
}

// Root implements guest.Box.
func (c *Cage) Root() string { return "/proc/self/fd/" + strconv.Itoa(c.root) }

// Owner implements guest.Box.
func (c *Cage) Owner() (uid, gid int) {
	if c.host.privileged {
		return c.uid, firstID
	}
	return os.Geteuid(), os.Getegid()
}

// Fork implements guest.Box. The Runner makes one call at a time.
func (c *Cage) Fork(ctx context.Context, name guest.Template, fds [4]int) (<-chan guest.Death, error) {
	template, err := c.warden.template(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("load the %s template: %w", name, err)
	}
	words := "fork " + strconv.Itoa(c.uid)
	if !c.entered {
		words += " first"
		c.entered = true
	}
	var entrances []int
	if c.group != nil {
		entrances, err = c.group.Entrances()
		defer guest.CloseAll(entrances)
		if err != nil {
			return nil, err
		}
	} else if words += " rlimit"; !c.host.privileged {
		words += " shared-uid"
	}
	deaths := make(chan guest.Death, 1)
	return deaths, c.use(func() error {
		return template.Send(words, append(append(fds[:], c.init), entrances...), func(answer guest.Answer) {
			deaths <- c.death(answer)
		})
	})
}

// death reads a template's report: a wait status, and nanoseconds of CPU.
func (c *Cage) death(report guest.Answer) guest.Death {
	if report.Err != nil {
		return guest.Death{Err: report.Err}
	}
	status, err := strconv.Atoi(report.Words[0])
	if cpu, _ := strconv.ParseInt(report.Words[1], 10, 64); c.sampler != nil {
		c.sampler.exitedCPU.Add(cpu)
	}
	return guest.Death{Status: syscall.WaitStatus(status), Err: err}
}

// Signal implements guest.Box.
func (c *Cage) Signal(pid int, signal syscall.Signal) error {
	if pid <= 1 {
		return unix.EPERM
	}
	return c.use(func() error {
		// A folder of the sandbox's own /proc serves as a pidfd.
		fd, err := unix.Openat(c.root, "proc/"+strconv.Itoa(pid), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return unix.PidfdSendSignal(fd, signal, nil, 0)
	})
}

// Listen implements guest.Box.
func (c *Cage) Listen(ctx context.Context) (listener net.Listener, err error) {
	err = c.use(func() error {
		answer := c.warden.channel.Call(ctx, "listen", c.init)
		if answer.Err != nil || len(answer.FDs) != 1 {
			return errors.Join(errors.New("listen in the sandbox"), answer.Err)
		}
		file := os.NewFile(uintptr(answer.FDs[0]), "listener")
		defer file.Close()
		listener, err = net.FileListener(file)
		return err
	})
	return listener, err
}

// Limit implements guest.Meter.
func (c *Cage) Limit(ctx context.Context, limits schema.Limits) error {
	return c.use(func() error {
		if limits.DiskMB != c.diskMB {
			err := unix.FsconfigSetString(c.disk, "size", strconv.FormatInt(limits.DiskMB<<20, 10))
			if err := errors.Join(err, unix.FsconfigReconfigure(c.disk)); err != nil {
				return fmt.Errorf("resize the disk: %w", err)
			}
			c.diskMB = limits.DiskMB
		}
		return c.meter.Limit(ctx, limits)
	})
}

// Count implements guest.Meter.
func (c *Cage) Count(ctx context.Context) (guest.Counters, error) { return c.meter.Count(ctx) }
