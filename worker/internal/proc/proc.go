// Package proc reads a sandbox's /proc, in which programs choose some of the text.
package proc

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// Task is a process, as the /proc of its sandbox shows it.
type Task struct {
	PID, Parent, Group, Session int
	Zombie                      bool
	// CPU includes that of the children it has waited for.
	CPU time.Duration
}

// tick is the unit of times in /proc.
const tick = 10 * time.Millisecond

// Tasks lists the processes of the sandbox with that root, except process 1.
func Tasks(root string) (tasks []Task) {
	for _, pid := range PIDs(root) {
		stat, _ := os.ReadFile(root + "/proc/" + strconv.Itoa(pid) + "/stat")
		if task, ok := parseTask(pid, string(stat)); ok {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

func parseTask(pid int, stat string) (Task, bool) {
	// The program chooses its name, which ends at the last bracket.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 18 {
		return Task{}, false
	}
	number := func(at int) int {
		n, _ := strconv.Atoi(fields[at])
		return n
	}
	return Task{
		PID: pid, Parent: number(1), Group: number(2), Session: number(3),
		// A leader that has exited shows as a zombie while its threads run on.
		Zombie: fields[0] == "Z" && number(17) <= 1,
		CPU:    time.Duration(number(11)+number(12)+number(13)+number(14)) * tick,
	}, true
}

// PIDs is Tasks, for the ids alone.
func PIDs(root string) (pids []int) {
	proc, err := os.Open(root + "/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(0)
	for _, name := range names {
		if name[0] <= '9' {
			if pid, _ := strconv.Atoi(name); pid > 1 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// Bytes returns the size on one line of a file under /proc, or 0 if there is none.
func Bytes(root, file, key string) int64 {
	text, _ := os.ReadFile(root + "/proc/" + file)
	_, rest, _ := strings.Cut(string(text), "\n"+key)
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kilobytes, _ := strconv.ParseInt(number, 10, 64)
	return kilobytes << 10
}
