package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// lingering is how long a program's children have to finish writing, once it has exited.
const lingering = 100 * time.Millisecond

// run is one program, from its start until its output has been read.
type run struct {
	*process
	program *pb.Program
	log     *log
	began   time.Time
	// older holds the processes that it did not start. It is nil for a script.
	older map[int]bool
	// ending is nil until it has ended. It is guarded by the agent's lock.
	ending *pb.Exit

	stopOnce sync.Once
	stopping chan struct{}
	// fault is why the agent itself stopped it.
	fault error

	// timing guards deadline, which counts from entered, and untimed, which is set once none is needed.
	timing   sync.Mutex
	entered  time.Time
	deadline *time.Timer
	untimed  bool
}

// run starts a program and, unless it is a command, follows it.
func (a *Agent) run(c call, program *pb.Program) error {
	code, err := io.ReadAll(c.ReadBlob())
	if err == nil {
		err = a.admit(program)
	}
	if err != nil {
		return err
	}
	r := &run{program: program, log: newLog(program), stopping: make(chan struct{})}
	if program.Mode != pb.Program_SCRIPT {
		r.older = a.present()
	}
	start, feed := a.startProcess, func() { r.feed(c.ReadBlob()) }
	if program.Mode == pb.Program_CELL && languages.Keeps(schema.Language(program.Language)) {
		start, feed = a.startCell, func() {}
	}
	await, err := start(c, r, code)
	if err != nil {
		return err
	}
	a.work.Go(func() {
		exit, err := await()
		a.finish(r, exit, err)
	})
	if program.Mode == pb.Program_COMMAND {
		feed()
	} else {
		a.follow(c, r, 0, feed)
	}
	return nil
}

// admit refuses what the sandbox cannot run, and completes the program's folders.
func (a *Agent) admit(program *pb.Program) (err error) {
	language := schema.Language(program.Language)
	switch {
	case (program.Root || program.Step != nil) && !a.AllowRoot:
		return errNoRoot
	case language == "" && len(program.Args) == 0:
		return schema.Errorf(schema.CodeInvalidRequest, "a command needs the name of an executable")
	case language != "" && !a.Runtime.Has(language):
		return languages.Missing(language)
	case program.Mode == pb.Program_COMMAND && program.Processes > 0 && a.countRunning() >= program.Processes:
		return schema.Errorf(schema.CodeConflict, "%d commands are running, which is the session's limits.processes; end one first", program.Processes)
	}
	files := a.files.as(program.Root)
	if dir := a.Runtime.WorkDir; dir != "" && program.Dir == "" && program.Mode != pb.Program_SCRIPT && files.canEnter(dir) {
		program.Dir = dir
	}
	if program.Step != nil {
		if err := files.at(program.Dir, true, files.makeFolders); err != nil {
			return err
		}
	}
	if program.Dir, err = files.folder(program.Dir); err == nil && program.CellDir != "" {
		program.CellDir, err = files.folder(program.CellDir)
	}
	return err
}

// startProcess starts a program that has a process of its own.
func (a *Agent) startProcess(c call, r *run, code []byte) (await func() (*pb.Exit, error), err error) {
	plan, err := a.plan(r.program, code)
	if plan.Terminal = r.program.Terminal; err == nil {
		r.process, err = a.obtain(c.ctx, plan)
	}
	if err != nil {
		return nil, err
	}
	var launched error
	a.begin(c, r, func() { launched = r.handOver(plan) })
	r.startReading()
	return func() (*pb.Exit, error) {
		defer a.retire(r.process)
		if plan.scratch != "" {
			defer a.files.as(r.program.Root).remove(plan.scratch) //nolint:errcheck // the program may have deleted it
		}
		if launched != nil {
			return nil, launched
		}
		return a.await(a.life, r)
	}, nil
}

// begin enters a run in the table and launches it. Only then does it tell the host that
// its clock has started, so that an agent which is kept waiting costs the program no time.
func (a *Agent) begin(c call, r *run, launch func()) {
	r.entered = time.Now()
	a.mu.Lock()
	a.runs[r.program.Id] = r
	a.mu.Unlock()
	if a.Nice && r.program.Mode != pb.Program_SCRIPT {
		renice(r.pid)
	}
	r.attach(func(kind pb.Event_Kind, data []byte) { r.log.add(a.life, &pb.Event{Kind: kind, Data: data}) })
	if r.began = r.spawned; r.began.IsZero() {
		r.began = time.Now()
	}
	r.spawned = time.Time{} // an interpreter's next cell starts its own clock
	a.setDeadline(r, time.Duration(r.program.DeadlineNanos))
	launch()
	_ = c.Send(&pb.Frame{Body: &pb.Frame_Started{Started: int32(r.pid)}})
}

// finish logs the last output of a run, and its exit.
func (a *Agent) finish(r *run, exit *pb.Exit, err error) {
	a.clearDeadline(r)
	r.drain()
	r.attach(nil)
	r.stop(nil) // from here on, fault cannot change
	if !errors.Is(r.fault, errOverdue) {
		err = errors.Join(err, r.fault)
	} else if exit != nil {
		exit.Overdue = exit.Stopped
	}
	if err != nil {
		exit = &pb.Exit{Fault: pb.Fail(err).GetFailure().Message}
	}
	a.markEnded(r, exit)
	r.log.add(a.life, &pb.Event{Kind: pb.Event_EXIT, Exit: exit})
}

func (r *run) stop(fault error) {
	r.stopOnce.Do(func() {
		r.fault = fault
		close(r.stopping)
	})
}

// feed passes on standard input. A program must not take half of it for the whole.
func (r *run) feed(input io.Reader) {
	if _, err := io.Copy(r.stdin, input); errors.Is(err, pb.ErrCutShort) && r.alive() {
		r.stop(errors.New("the connection broke while the program's input was on its way"))
	} else if !r.program.KeepStdin {
		_ = r.stdin.Close()
	}
}

// await waits for a process of its own to end.
func (a *Agent) await(ctx context.Context, r *run) (*pb.Exit, error) {
	killed := false
	select {
	case <-r.dead:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-r.stopping:
		killed = r.alive() && a.wall.Signal(r.pid, syscall.SIGKILL) == nil
		a.killStarted(r)
		a.clearDeadline(r)
		<-r.dead
	}
	exit, err := r.exit()
	exit.Stopped, exit.Overdue = killed && exit.Signal == int32(syscall.SIGKILL) || r.death.Overdue, r.death.Overdue
	r.linger()
	if r.program.Step != nil {
		err = errors.Join(err, a.killAll(ctx))
	} else if r.older == nil && r.hasWriters() {
		a.killStarted(r)
	}
	return exit, err
}

// exit describes the death of the run's process.
func (r *run) exit() (*pb.Exit, error) {
	exit, status := &pb.Exit{WallNanos: int64(max(cmp.Or(r.death.At, time.Now()).Sub(r.began), 0))}, r.death.Status
	if status.Signaled() {
		exit.Signal = int32(status.Signal())
	} else {
		exit.Code = int32(status.ExitStatus())
	}
	return exit, r.death.Err
}

func (p *process) linger() {
	deadline := time.After(lingering)
	for _, pipe := range []*tap{p.stdout, p.stderr} {
		select {
		case <-pipe.ended:
		case <-deadline:
			return
		}
	}
}

func (p *process) hasWriters() bool {
	for _, pipe := range []*tap{p.stdout, p.stderr} {
		select {
		case <-pipe.ended:
		default:
			return true
		}
	}
	return false
}
