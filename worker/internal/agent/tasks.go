package agent

import (
	"context"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/worker/internal/proc"
)

// present returns the ids of all processes.
func (a *Agent) present() map[int]bool {
	pids := map[int]bool{}
	for _, pid := range proc.PIDs(a.wall.Root()) {
		pids[pid] = true
	}
	return pids
}

// killStarted kills the processes that a run started, but not its own.
func (a *Agent) killStarted(r *run) {
	// Each round may miss a process that forks just then. A program that
	// outruns them all still ends with its sandbox.
	for range 20 {
		// No new process of the agent's own may be taken for an orphan.
		a.forking.Lock()
		victims := a.startedBy(r, proc.Tasks(a.wall.Root()))
		killed := false
		for _, pid := range victims {
			killed = a.wall.Signal(pid, syscall.SIGKILL) == nil || killed
		}
		a.forking.Unlock()
		if !killed {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// startedBy picks the processes that are new since a run began and that do not
// descend from, or share a session with, anything but that run.
func (a *Agent) startedBy(r *run, tasks []proc.Task) (pids []int) {
	byPID := map[int]proc.Task{}
	for _, task := range tasks {
		byPID[task.PID] = task
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	foreign := func(pid int) bool {
		return pid != r.pid && r.older != nil && (r.older[pid] || a.live[pid] != nil)
	}
	for _, task := range tasks {
		ours := task.PID != r.pid && !task.Zombie
		for at, steps := task, 0; ours && at.PID != 0 && at.PID != r.pid && steps < len(tasks); steps++ {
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
func (a *Agent) killAll(ctx context.Context) error {
	for {
		killed := false
		for _, pid := range proc.PIDs(a.wall.Root()) {
			killed = a.wall.Signal(pid, syscall.SIGKILL) == nil || killed
		}
		if !killed {
			return nil
		}
		if err := pause(ctx, 200*time.Microsecond); err != nil {
			return err
		}
	}
}
