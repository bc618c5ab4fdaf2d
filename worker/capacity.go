//go:build linux

package worker

import (
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// capacity returns how many jobs may run at once, and how many of those may be
// awake. One more than the processors covers the moments in which a job waits
// for its sandbox, and slows no job by more than half.
func capacity(slots int) (all, awake int) {
	if slots > 0 {
		return slots, slots
	}
	cpus := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	return 8 * cpus, cpus + 1
}

// hostMemoryMB returns the memory that sandboxes may reserve, which leaves an
// eighth for the worker and its templates.
func hostMemoryMB() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only on a bad pointer.
	total := int64(info.Totalram) * int64(info.Unit)
	// These show a container's limit.
	for _, file := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(file)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return total >> 20 * 7 / 8
}
