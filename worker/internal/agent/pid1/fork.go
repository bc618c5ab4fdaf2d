package pid1

import (
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent"
)

// Go's own ForkExec cannot join a user namespace, which only a process with one
// thread may do. So the agent forks by itself, as other sandboxes written in Go
// do, with the hooks that the runtime keeps for them.

//go:linkname beforeFork syscall.runtime_BeforeFork
func beforeFork()

//go:linkname afterFork syscall.runtime_AfterFork
func afterFork()

//go:linkname afterForkInChild syscall.runtime_AfterForkInChild
func afterForkInChild()

// child is a list of system calls for a new process to make. It can run no other Go code.
type child struct {
	flags uintptr
	steps []step
	// pinned keeps alive what the steps point to.
	pinned runtime.Pinner
}

type step struct {
	what string
	kind stepKind
	call uintptr
	args [5]uintptr
}

type stepKind int

const (
	// required steps are the platform's to get right.
	required stepKind = iota
	optional
	// asked steps can fail because of what the program asked for.
	asked
	// candidate steps execute one of the files that a name may stand for.
	candidate
)

// failure is the step at which a child gave up.
type failure struct {
	step
	errno syscall.Errno
}

func (f *failure) Error() string { return f.what + ": " + f.errno.Error() }

func (c *child) add(kind stepKind, what string, call uintptr, args ...uintptr) {
	s := step{what: what, kind: kind, call: call}
	copy(s.args[:], args)
	c.steps = append(c.steps, s)
}

// pin returns the address of a value for use in a step.
func pin[T any](c *child, value *T) uintptr {
	c.pinned.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

// start forks, and has the child wait for prepare, if given. It returns once the
// child has executed a file or run out of steps, or with a *failure if it gave up.
func (w *wall) start(c *child, prepare func(pid int) error) (int, <-chan agent.Death, error) {
	defer c.pinned.Unpin()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	_ = unix.SetNonblock(ends[0], true)
	link := os.NewFile(uintptr(ends[0]), "child")
	defer link.Close()

	var report [2]uintptr
	var deaths <-chan agent.Death
	w.mu.Lock()
	syscall.ForkLock.Lock()
	pid, errno := fork(c, uintptr(ends[1]), &report)
	syscall.ForkLock.Unlock()
	if errno == 0 {
		delete(w.early, pid)
		deaths = w.expect(pid)
	}
	w.mu.Unlock()
	unix.Close(ends[1])
	if errno != 0 {
		return 0, nil, os.NewSyscallError("clone", errno)
	}
	if prepare != nil {
		err = prepare(pid)
	}
	if err == nil {
		_, err = link.Write([]byte{1})
	}
	if err != nil {
		return 0, nil, cmp.Or(err, syscall.Kill(pid, syscall.SIGKILL))
	}
	if _, err := io.ReadFull(link, unsafe.Slice((*byte)(unsafe.Pointer(&report)), unsafe.Sizeof(report))); errors.Is(err, io.EOF) {
		return pid, deaths, nil
	} else if err != nil || report[0] >= uintptr(len(c.steps)) {
		return 0, nil, errors.Join(errors.New("a new process died as it started"), err)
	}
	return pid, deaths, &failure{c.steps[report[0]], syscall.Errno(report[1])}
}

// fork returns only in the parent. The child waits for a byte on link, takes its
// steps, and writes there the number and the error of the one that fails.
//
//go:norace
//go:nosplit
func fork(c *child, link uintptr, report *[2]uintptr) (int, syscall.Errno) {
	beforeFork()
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, c.flags|uintptr(syscall.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		afterFork()
		return int(pid), errno
	}
	afterForkInChild()
	_, _, errno = syscall.RawSyscall6(unix.SYS_READ, link, uintptr(unsafe.Pointer(report)), 1, 0, 0, 0)
	for i := 0; i < len(c.steps) && errno == 0; i++ {
		s := &c.steps[i]
		_, _, errno = syscall.RawSyscall6(s.call, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], 0)
		if errno == 0 || s.kind == optional {
			errno = 0
			continue
		}
		// As in a shell, a file that is there and cannot be run explains more than those that are missing.
		if report[1] != uintptr(syscall.EACCES) {
			report[0], report[1] = uintptr(i), uintptr(errno)
		}
		if s.kind == candidate && (errno == syscall.ENOENT || errno == syscall.ENOTDIR || errno == syscall.EACCES) {
			errno = 0
		}
	}
	status := uintptr(126)
	if report[1] == uintptr(syscall.ENOENT) {
		status = 127
	}
	if report[1] != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, link, uintptr(unsafe.Pointer(report)), unsafe.Sizeof(*report), 0, 0, 0)
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, status, 0, 0, 0, 0, 0)
	}
}
