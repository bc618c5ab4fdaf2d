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

// load returns the processors and the memory that running jobs may use.
func (s *scheduler) load() (cpus float64, memoryMB int64) {
	for _, t := range s.tasks[running] {
		memoryMB += t.memoryMB
		if !t.asleep {
			cpus += s.weight(t)
		}
	}
	return cpus, memoryMB + s.sessionMB
}

func (s *scheduler) weight(t *task) float64 {
	if s.awake == s.slots {
		return 1
	}
	return min(max(t.Limits.CPUs, 1), float64(s.awake-1))
}

// fits lets any job run alone, since a limit says what it may use, not what it will.
func (s *scheduler) fits(t *task) bool {
	cpus, memoryMB := s.load()
	return len(s.tasks[running]) == 0 ||
		len(s.tasks[running]) < s.slots && cpus+s.weight(t) <= float64(s.awake) && memoryMB+t.memoryMB <= s.memoryMB
}

// room returns how many more jobs like the last could start.
func (s *scheduler) room() int {
	cpus, memoryMB := s.load()
	if len(s.tasks[storing]) > 2*s.slots {
		return 0 // Results are not getting stored.
	}
	room := min(s.slots-len(s.tasks[running]), int(float64(s.awake)-cpus), int((s.memoryMB-memoryMB)/max(s.lastMB, 1)))
	if len(s.tasks[running]) == 0 {
		return max(room, 1)
	}
	return room
}
