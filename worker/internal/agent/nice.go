package agent

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// sessionNice gives a thread a third of a job's weight. It has no more against the host's other programs, so less would starve it.
const sessionNice = 5

// renice stands in for a cgroup's weight. What the process starts from now on inherits it.
func renice(pid int) {
	_ = unix.Setpriority(unix.PRIO_PROCESS, pid, sessionNice) // It may have ended, or be nicer already.
	// A kernel that groups processes by their session heeds only this, and takes it ten times a second at most.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/autogroup", pid), []byte(strconv.Itoa(sessionNice)), 0)
}
