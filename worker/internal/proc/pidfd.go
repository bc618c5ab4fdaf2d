package proc

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// PIDOf returns the process that a pidfd stands for, or a number below 1 if it has gone.
func PIDOf(pidfd int) (pid int) {
	if known := (unix.PidfdInfo{Mask: unix.PIDFD_INFO_PID}); unix.IoctlPidfdInfo(pidfd, &known) == nil { // since Linux 6.13
		return int(known.Pid)
	}
	info, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", pidfd))
	_, rest, _ := strings.Cut(string(info), "\nPid:")
	_, _ = fmt.Sscan(rest, &pid)
	return pid
}

// Parent returns the parent of one of the host's processes.
func Parent(pid int) int {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	task, _ := parseTask(pid, string(stat))
	return task.Parent
}
