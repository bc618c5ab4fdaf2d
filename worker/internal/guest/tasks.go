package guest

import (
	"context"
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

// ReadTasks lists the processes of the sandbox with that root, except process 1.
func ReadTasks(root string) (tasks []Task) {
	for _, pid := range listPIDs(root) {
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

func listPIDs(root string) (pids []int) {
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

// others returns the ids of all processes but one.
func (r *Runner) others(except int) map[int]bool {
	pids := map[int]bool{}
	for _, pid := range listPIDs(r.box.Root()) {
		pids[pid] = pid != except
	}
	return pids
}

// killStarted kills the processes that a run started, but not its own.
func (r *Runner) killStarted(active *run) {
	// Each round may miss a process that forks just then. A program that
	// outruns them all still ends with its sandbox.
	for range 20 {
		// No new process of the runner's own may be taken for an orphan.
		r.forking.Lock()
		victims := r.startedBy(active, ReadTasks(r.box.Root()))
		killed := false
		for _, pid := range victims {
			killed = r.box.Signal(pid, syscall.SIGKILL) == nil || killed
		}
		r.forking.Unlock()
		if !killed {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// startedBy picks the processes that are new since a run began and that do not
// descend from, or share a session with, anything but that run.
func (r *Runner) startedBy(active *run, tasks []Task) (pids []int) {
	byPID := map[int]Task{}
	for _, task := range tasks {
		byPID[task.PID] = task
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	foreign := func(pid int) bool {
		return pid != active.pid && active.older != nil && (active.older[pid] || r.live[pid] != nil)
	}
	for _, task := range tasks {
		ours := task.PID != active.pid && !task.Zombie
		for at, steps := task, 0; ours && at.PID != 0 && at.PID != active.pid && steps < len(tasks); steps++ {
			ours = !foreign(at.PID) && !foreign(at.Session)
			at = byPID[at.Parent]
		}
		if ours {
			pids = append(pids, task.PID)
		}
	}
	return pids
}

// killAll returns once no process of any program is left.
func (r *Runner) killAll(ctx context.Context) error {
	for {
		killed := false
		for _, pid := range listPIDs(r.box.Root()) {
			killed = r.box.Signal(pid, syscall.SIGKILL) == nil || killed
		}
		if !killed {
			return nil
		}
		if err := pause(ctx, 200*time.Microsecond); err != nil {
			return err
		}
	}
}
