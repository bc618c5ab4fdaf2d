package guest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// lingering is how long a program's children have to finish writing, once it has exited.
const lingering = 100 * time.Millisecond

// run is one Program in progress.
type run struct {
	*process
	stream net.Conn
	began  time.Time
	// older holds the processes that it did not start. It is nil for a Script.
	older map[int]bool

	stopOnce sync.Once
	stopping chan struct{}
}

func (r *Runner) run(ctx context.Context, program Program, stream net.Conn) (Exit, error) {
	code, err := io.ReadAll(&blobReader{r: stream})
	if err != nil {
		return Exit{}, err
	}
	program.Language = cmp.Or(program.Language, schema.Python)
	if program.Mode != Command && r.runtime.Languages[program.Language] == "" {
		return Exit{}, schema.Errorf(schema.CodeUnavailable,
			"%s is not installed in this sandbox; use an image that has it", program.Language)
	}
	if program.Dir, err = r.files.folder(program.Dir); err != nil {
		return Exit{}, err
	}
	if program.Mode == Cell && Keeps(program.Language) {
		return r.runCell(ctx, program, code, stream)
	}
	launch, err := r.plan(program, code)
	if err != nil {
		return Exit{}, err
	}
	if launch.scratch != "" {
		defer r.files.remove(launch.scratch) //nolint:errcheck // the program may have deleted it
	}
	p, err := r.take(ctx, launch.how == startScript || launch.how == startCase)
	if err != nil {
		return Exit{}, err
	}
	defer r.retire(p)
	active := r.begin(p, program.Mode, stream)
	defer r.finish(active)
	if err := p.launch(launch.how, program, launch.argv, program.Env); err != nil {
		return Exit{}, err
	}
	go p.feed(&blobReader{r: stream}, !program.KeepStdin)
	return r.await(ctx, active)
}

// begin registers a run and tells the client that its clock has started.
func (r *Runner) begin(p *process, mode Mode, stream net.Conn) *run {
	active := &run{process: p, stream: stream, stopping: make(chan struct{})}
	if mode != Script {
		active.older = r.others(p.pid)
	}
	r.mu.Lock()
	r.running[p.pid] = active
	r.mu.Unlock()
	_ = writeFrame(stream, kindStarted, strconv.AppendInt(nil, int64(p.pid), 10))
	p.attach(func(k kind, payload []byte) { _ = writeFrame(stream, k, payload) })
	active.began = time.Now()
	return active
}

// finish passes on the last output of a run, and forgets it.
func (r *Runner) finish(active *run) {
	active.stdout.drain()
	active.stderr.drain()
	active.attach(nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, active.pid)
}

func (p *process) launch(how string, program Program, argv []string, env map[string]string) error {
	if err := writeFrame(p.control, controlStart, startFrame(how, program.Dir, program.Processes, argv, env)); err != nil {
		return fmt.Errorf("hand over the program: %w", err)
	}
	p.stdout.start()
	p.stderr.start()
	go p.listen()
	return nil
}

func (p *process) feed(input io.Reader, last bool) {
	_, _ = io.Copy(p.stdin, input)
	if last {
		_ = p.stdin.Close()
	}
}

// await waits for a process of its own to end.
func (r *Runner) await(ctx context.Context, active *run) (Exit, error) {
	killed := false
	select {
	case <-active.dead:
	case <-ctx.Done():
		return Exit{}, ctx.Err()
	case <-active.stopping:
		killed = active.alive() && r.box.Signal(active.pid, syscall.SIGKILL) == nil
		r.killStarted(active)
		<-active.dead
	}
	exit, err := active.exit()
	exit.Stopped = killed && exit.Signal == int(syscall.SIGKILL)
	active.linger()
	if active.older == nil && active.hasWriters() {
		r.killStarted(active)
	}
	return exit, err
}

// exit describes the death of the run's process.
func (active *run) exit() (Exit, error) {
	exit, status := Exit{Wall: time.Since(active.began)}, active.death.Status
	if status.Signaled() {
		exit.Signal = int(status.Signal())
	} else {
		exit.Code = status.ExitStatus()
	}
	return exit, active.death.Err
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

func (r *Runner) find(pid int) (*run, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if active := r.running[pid]; active != nil {
		return active, nil
	}
	return nil, schema.Errorf(schema.CodeNotFound, "no command with process id %d is running", pid)
}

func (r *Runner) stop(pid int) {
	if active, err := r.find(pid); err == nil {
		active.stopOnce.Do(func() { close(active.stopping) })
	}
}

func (r *Runner) signal(pid int, signal syscall.Signal) error {
	if _, err := r.find(pid); err != nil {
		return err
	}
	for _, task := range ReadTasks(r.box.Root()) {
		if task.Group == pid {
			_ = r.box.Signal(task.PID, signal)
		}
	}
	return nil
}

func (r *Runner) input(pid int, data io.Reader, last bool) error {
	active, err := r.find(pid)
	if err != nil {
		return err
	}
	if _, err := io.Copy(active.stdin, data); err != nil {
		return schema.Errorf(schema.CodeConflict, "the standard input of process %d is closed", pid)
	}
	if last {
		_ = active.stdin.Close()
	}
	return nil
}
