package namespaces

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// dying is how long the kernel has to end a killed sandbox.
const dying = time.Minute

// awaitExit waits, without holding a thread, until a process has ended, and then
// calls ended, if given. It closes pidfd. A zero deadline is none.
func awaitExit(pidfd int, deadline time.Time, ended func()) error {
	_ = unix.SetNonblock(pidfd, true)
	file := os.NewFile(uintptr(pidfd), "pidfd")
	defer file.Close()
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	_ = file.SetReadDeadline(deadline)
	err = raw.Read(func(fd uintptr) bool {
		for {
			if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); err != unix.EINTR {
				return n > 0
			}
		}
	})
	if err != nil {
		return fmt.Errorf("wait for the sandbox to end: %w", err)
	}
	if ended != nil {
		ended()
	}
	return nil
}

// reap waits in the background for a child, whose pid namespace's parent cannot end before that.
func reap(pidfd int) chan error {
	reaped := make(chan error, 1)
	own, err := unix.FcntlInt(uintptr(pidfd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		go func() { reaped <- unix.Waitid(unix.P_PIDFD, pidfd, nil, unix.WEXITED, nil) }()
		return reaped
	}
	go func() {
		reaped <- awaitExit(own, time.Time{}, func() { _ = unix.Waitid(unix.P_PIDFD, own, nil, unix.WEXITED, nil) })
	}()
	return reaped
}

func awaitReaped(reaped chan error) error {
	select {
	case err := <-reaped:
		return err
	case <-time.After(dying):
		return errors.New("it did not end when it was killed")
	}
}
