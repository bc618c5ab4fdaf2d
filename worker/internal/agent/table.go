package agent

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
)

// mostEnded is how many ended runs wait for someone to ask how they went.
const mostEnded = 32

// follow sends a run's output until the host hangs up. first reads what the host sends before that.
func (a *Agent) follow(c call, r *run, from uint64, first func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		first()
		c.awaitHangUp()
		cancel()
		_ = c.SetWriteDeadline(pb.LongAgo)
	}()
	_ = r.log.send(ctx, c.Stream, from)
	<-hungUp
	if r.program.Mode != pb.Program_COMMAND && !c.mux.IsClosed() {
		r.log.release()
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.runs, r.program.Id)
	}
}

var errForgotten = schema.Errorf(schema.CodeNotFound, "the sandbox has no such process any more")

func (a *Agent) resume(c call, request *pb.Follow) error {
	r := a.find(request.Id)
	if r == nil {
		return errForgotten
	}
	a.follow(c, r, request.From, func() {})
	return nil
}

// output sends what a run's log has now, or else what it gets first.
func (a *Agent) output(c call, request *pb.Read) error {
	r := a.find(request.Id)
	if r == nil {
		return errForgotten
	}
	ctx, cancel := context.WithTimeout(c.ctx, time.Duration(request.WaitNanos))
	defer cancel()
	frames, last := r.log.next(ctx, request.From)
	if last == nil {
		return nil
	}
	r.log.sent(last.Number + 1)
	return c.Send(frames...)
}

func (a *Agent) find(id uint64) *run {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.runs[id]
}

func (a *Agent) stop(id uint64) {
	if r := a.find(id); r != nil {
		r.stop(nil)
	}
}

// markEnded also forgets the commands that ended longest ago.
func (a *Agent) markEnded(r *run, exit *pb.Exit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.ending = exit; r.program.Mode != pb.Program_COMMAND {
		return
	}
	ended := slices.DeleteFunc(a.commands(), func(other *run) bool { return other.ending == nil || other == r })
	for _, old := range ended[:max(len(ended)+1-mostEnded, 0)] {
		delete(a.runs, old.program.Id)
	}
}

// commands lists them oldest first. The caller holds the lock.
func (a *Agent) commands() []*run {
	all := slices.SortedFunc(maps.Values(a.runs), func(a, b *run) int { return cmp.Compare(a.program.Id, b.program.Id) })
	return slices.DeleteFunc(all, func(r *run) bool { return r.program.Mode != pb.Program_COMMAND })
}

func (a *Agent) countRunning() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return int64(len(slices.DeleteFunc(a.commands(), func(r *run) bool { return r.ending != nil })))
}

func (a *Agent) listCommands(c call) error {
	var list []*pb.Command
	a.mu.Lock()
	for _, r := range a.commands() {
		list = append(list, &pb.Command{Program: r.program, Pid: int32(r.pid), Ended: r.ending != nil, Exit: r.ending})
	}
	a.mu.Unlock()
	for _, command := range list {
		if err := c.Send(&pb.Frame{Body: &pb.Frame_Command{Command: command}}); err != nil {
			return err
		}
	}
	return nil
}

func (a *Agent) running(pid int) (*run, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.commands() {
		if r.pid == pid && r.ending == nil {
			return r, nil
		}
	}
	return nil, notRunning(pid)
}

func notRunning(pid int) error {
	return schema.Errorf(schema.CodeNotFound, "no command with process id %d is running", pid)
}

func (a *Agent) signal(pid int, signal syscall.Signal) error {
	if _, err := a.running(pid); err != nil {
		return err
	}
	for _, task := range proc.Tasks(a.wall.Root()) {
		if task.Group == pid {
			_ = a.wall.Signal(task.PID, signal)
		}
	}
	return nil
}

func (a *Agent) input(pid int, data io.Reader, last bool) error {
	r, err := a.running(pid)
	if err != nil {
		return err
	}
	if _, err := io.Copy(r.stdin, data); err != nil {
		return schema.Errorf(schema.CodeConflict, "the standard input of process %d is closed", pid)
	}
	if last && r.terminal {
		_, _ = r.stdin.WriteString(endOfInput)
	} else if last {
		_ = r.stdin.Close()
	}
	return nil
}
