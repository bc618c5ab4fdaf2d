// Package proc reads a sandbox's /proc, in which programs choose some of the text.
package proc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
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

// Tasks lists the processes of the sandbox with that root, except process 1, as far as they can be read.
func Tasks(root string) []Task {
	tasks, _ := AllTasks(root)
	return tasks
}

// AllTasks is Tasks, and fails if it may have missed one that has not ended.
func AllTasks(root string) (tasks []Task, err error) {
	pids, err := allPIDs(root)
	for _, pid := range pids {
		stat, unread := os.ReadFile(root + "/proc/" + strconv.Itoa(pid) + "/stat")
		if task, ok := parseTask(pid, string(stat)); ok {
			tasks = append(tasks, task)
		} else if Starved(unread) {
			err = unread
		}
	}
	return tasks, err
}

// Starved reports whether an error is due to what the reader lacks, and not to the process that it reads about.
func Starved(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

// statFields skips the name, which the program chooses, and which ends at the last bracket.
func statFields(stat string) []string {
	return strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
}

func parseTask(pid int, stat string) (Task, bool) {
	fields := statFields(stat)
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

// Ending reports whether a process has begun to exit, or cannot be found.
func Ending(root string, pid int) bool {
	const exitingFlag = 4
	stat, _ := os.ReadFile(root + "/proc/" + strconv.Itoa(pid) + "/stat")
	fields := statFields(string(stat))
	if len(fields) < 7 {
		return true
	}
	flags, _ := strconv.ParseUint(fields[6], 10, 64)
	return flags&exitingFlag != 0
}

// PIDs is Tasks, for the ids alone.
func PIDs(root string) []int {
	pids, _ := allPIDs(root)
	return pids
}

func allPIDs(root string) (pids []int, err error) {
	proc, err := os.Open(root + "/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	for _, name := range names {
		if name[0] <= '9' {
			if pid, _ := strconv.Atoi(name); pid > 1 {
				pids = append(pids, pid)
			}
		}
	}
	return pids, err
}

// Bytes returns the size on one line of a file under /proc, or 0 if there is none.
func Bytes(root, file, key string) int64 {
	size, _ := ReadBytes(root, file, key)
	return size
}

// ReadBytes is Bytes, and says why it could not read the file.
func ReadBytes(root, file, key string) (int64, error) {
	text, err := os.ReadFile(root + "/proc/" + file)
	_, rest, _ := strings.Cut(string(text), "\n"+key)
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kilobytes, _ := strconv.ParseInt(number, 10, 64)
	return kilobytes << 10, err
}

// Anonymous returns the bytes that a process has in memory, less those of files.
func Anonymous(root string, pid int) int64 {
	var size, resident, shared int64
	text, _ := os.ReadFile(root + "/proc/" + strconv.Itoa(pid) + "/statm")
	_, _ = fmt.Sscan(string(text), &size, &resident, &shared) // It may have ended.
	return (resident - shared) * int64(os.Getpagesize())
}
