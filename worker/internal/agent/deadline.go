package agent

import (
	"fmt"
	"os"
	"syscall"
	"time"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// alarmAfter is how long after a deadline a wall's alarm rings, so that an agent which runs comes first.
const alarmAfter = 500 * time.Millisecond

// errOverdue stops a run whose deadline has passed.
var errOverdue = fmt.Errorf("stop a program: %w", os.ErrDeadlineExceeded)

// setDeadline has a run end that long after it was entered in the table, in place of any earlier deadline.
func (a *Agent) setDeadline(r *run, after time.Duration) {
	r.timing.Lock()
	defer r.timing.Unlock()
	if after <= 0 || r.untimed {
		return
	}
	due := r.entered.Add(after)
	if r.deadline == nil {
		r.deadline = time.AfterFunc(time.Until(due), func() { a.expire(r) })
	} else {
		r.deadline.Reset(time.Until(due))
	}
	if wall, ok := a.wall.(Outside); ok {
		wall.SetAlarm(due.Add(alarmAfter))
	}
}

// clearDeadline is for a run that has ended, or has been killed.
func (a *Agent) clearDeadline(r *run) {
	r.timing.Lock()
	defer r.timing.Unlock()
	if r.deadline != nil && !r.untimed {
		r.deadline.Stop()
		if wall, ok := a.wall.(Outside); ok {
			wall.SetAlarm(time.Time{})
		}
	}
	r.untimed = true
}

// expire spares what a command has detached from its process group, as a caller's signal does.
func (a *Agent) expire(r *run) {
	if r.program.Mode == pb.Program_COMMAND {
		_ = a.signal(r.pid, syscall.SIGKILL) // It may have ended.
	} else {
		r.stop(errOverdue)
	}
}

func (a *Agent) postpone(to *pb.Postpone) {
	if r := a.find(to.Id); r != nil {
		a.setDeadline(r, time.Duration(to.DeadlineNanos))
	}
}
