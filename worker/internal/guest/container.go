package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// spareThreads are started ahead, since Go crashes if it cannot make one and a
// program may have used up the container's processes by then.
const spareThreads = 10

// container is the Box of a runner that shares its wall, and its uid, with the
// programs. As process 1 it is out of their reach: they can neither kill it
// nor, once it is not dumpable, look into it.
type container struct {
	runtime Runtime

	// mu is held from a fork until its pid is in waiting, so no exit is missed.
	mu       sync.Mutex
	template *Channel
	loaded   Template
	waiting  map[int]chan<- Death
	// templatePID has a lock of its own, as Signal must work during a fork.
	templatePID sync.Map
}

// ServeContainer runs as process 1 of a container, until the worker hangs up.
func ServeContainer(rt Runtime, conn io.ReadWriteCloser) error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("hide the runner from programs: %w", err)
	}
	syscall.Umask(0o022)
	runtime.GOMAXPROCS(1)
	startThreads()
	// Catching every signal makes each harmless. Ignoring them would be inherited.
	signal.Notify(make(chan os.Signal, 1))

	box := &container{runtime: rt, waiting: map[int]chan<- Death{}}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go func() {
		for range deaths {
			box.reap()
		}
	}()
	return NewRunner(box, rt).Serve(conn)
}

func startThreads() {
	var pinned sync.WaitGroup
	pinned.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			pinned.Done()
			pinned.Wait()
		}()
	}
	pinned.Wait()
}

func (c *container) reap() {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		c.templatePID.Delete(pid)
		c.mu.Lock()
		if waiter := c.waiting[pid]; waiter != nil {
			waiter <- Death{Status: status}
			delete(c.waiting, pid)
		}
		c.mu.Unlock()
	}
}

func (c *container) Fork(ctx context.Context, template Template, fds [4]int) (<-chan Death, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.callTemplate(ctx, template, fds[:])
	if errors.Is(answer.Err, ErrChannelClosed) { // a program killed it
		c.template = nil
		answer = c.callTemplate(ctx, template, fds[:])
	}
	if answer.Err != nil {
		return nil, answer.Err
	}
	pid, err := strconv.Atoi(answer.Words[0])
	deaths := make(chan Death, 1)
	c.waiting[pid] = deaths
	return deaths, err
}

// callTemplate asks for a fork. One template runs at a time, and Data can stand in for Plain.
func (c *container) callTemplate(ctx context.Context, template Template, fds []int) Answer {
	if c.template != nil && template == Data && c.loaded != Data {
		c.template.Close()
		c.template = nil
	}
	if c.template == nil {
		if err := c.startTemplate(template); err != nil {
			return Answer{Err: fmt.Errorf("start Python: %w", err)}
		}
	}
	c.templatePID.Range(func(pid, _ any) bool { return syscall.Kill(pid.(int), syscall.SIGCONT) == nil })
	return c.template.Call(ctx, "fork", fds...)
}

func (c *container) startTemplate(template Template) error {
	rt := c.runtime
	if template != Data {
		rt.Preload = nil
	}
	channel, theirs, err := NewChannel()
	if err != nil {
		return err
	}
	defer theirs.Close()
	// Python notes at start whether its streams can seek, and a program's are pipes.
	in, out, err := os.Pipe()
	if err != nil {
		channel.Close()
		return err
	}
	defer out.Close()
	argv := rt.Command("template")
	pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{
		Dir: Home, Env: rt.Environ(), Files: []uintptr{in.Fd(), out.Fd(), out.Fd(), theirs.Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		channel.Close()
		return errors.Join(err, in.Close())
	}
	go func() {
		defer in.Close()
		_, _ = io.Copy(os.Stderr, in)
	}()
	c.template, c.loaded = channel, template
	c.templatePID.Store(pid, nil)
	return nil
}

func (c *container) Root() string { return "/" }

func (c *container) Owner() (uid, gid int) { return os.Getuid(), os.Getgid() }

func (c *container) Signal(pid int, signal syscall.Signal) error {
	if _, ours := c.templatePID.Load(pid); ours || pid <= 1 {
		return syscall.EPERM
	}
	return syscall.Kill(pid, signal)
}

func (c *container) Listen(context.Context) (net.Listener, error) {
	return net.Listen("tcp", "127.0.0.1:0")
}
