package cage

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// awaitExit waits, without holding a thread, until a process has ended. It closes pidfd.
func awaitExit(pidfd int) error {
	_ = unix.SetNonblock(pidfd, true)
	file := os.NewFile(uintptr(pidfd), "pidfd")
	defer file.Close()
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	_ = file.SetReadDeadline(time.Now().Add(time.Minute))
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
	return nil
}
