package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

// process is one that the agent started, with the agent's ends of its descriptors.
type process struct {
	pid            int
	stdin, control *os.File
	stdout, stderr *tap
	terminal       bool
	// waits is set until a fork of a template has been handed its program.
	waits bool
	// spawned is when a process that needs no such thing began.
	spawned time.Time

	// dead is closed once death is set.
	dead  chan struct{}
	death Death
	// notices gets the kernel's begun and done frames.
	notices chan notice

	// mu orders everything that is sent to sink.
	mu   sync.Mutex
	sink func(pb.Event_Kind, []byte)
	// buffer is nil until the process asks for one, and once it is closed.
	buffer *buffer
	closed bool
}

// Prepare has a fork of the template wait for the next program. One that waits
// already draws new random seeds, since it may have come from a snapshot.
func (a *Agent) Prepare(ctx context.Context, template forkserver.Template) (err error) {
	a.forking.Lock()
	defer a.forking.Unlock()
	if _, err := a.files.open(); err != nil || !a.Runtime.Forks() {
		return err
	}
	if old := a.spare; old != nil {
		if a.template == template && old.reseed() == nil {
			return nil
		}
		a.discard(old)
	}
	again := a.prepared
	a.template, a.prepared = template, true
	if spawner, ok := a.wall.(Spawner); ok && !a.hasChanged() {
		if err := spawner.Load(template); err != nil {
			return fmt.Errorf("start Python: %w", err)
		}
	}
	// A template that a program has ended is no fault. Python then starts cold.
	if a.spare, err = a.fork(ctx, template); errors.Is(err, ErrNoTemplate) && (a.hasChanged() || again) {
		return nil
	}
	return err
}

// obtain returns a process for a plan: the waiting fork if it will do, or else a new one.
func (a *Agent) obtain(ctx context.Context, p plan) (*process, error) {
	a.forking.Lock()
	defer a.forking.Unlock()
	if spare := a.spare; spare != nil && !p.Root && p.Account == nil && p.Terminal == nil {
		a.spare = nil
		// An earlier program may have signalled it a moment ago.
		if spare.alive() && (!p.recheck || a.wall.Signal(spare.pid, syscall.SIGCONT) == nil && spare.reseed() == nil) {
			return spare, nil
		}
		a.discard(spare)
	}
	spawner, spawns := a.wall.(Spawner)
	switch {
	case p.warm():
		if forked, err := a.fork(ctx, a.template); !errors.Is(err, ErrNoTemplate) {
			return forked, err
		}
		p.how = startCold
	case !spawns && p.Terminal != nil:
		return nil, errors.New("only a sandbox with a disk has terminals")
	case !spawns:
		return a.fork(ctx, forkserver.Plain)
	}
	return a.create(p.Terminal, func(fresh *process, fds [4]int) (deaths <-chan Death, err error) {
		defer forkserver.CloseAll(fds[:])
		fresh.spawned = time.Now()
		fresh.pid, deaths, err = spawner.Spawn(a.launch(p), fds)
		return deaths, err
	})
}

func (a *Agent) fork(ctx context.Context, template forkserver.Template) (*process, error) {
	return a.create(nil, func(p *process, fds [4]int) (<-chan Death, error) {
		deaths, err := a.wall.Fork(ctx, template, fds)
		forkserver.CloseAll(fds[:])
		if p.waits = true; err != nil {
			return nil, err
		}
		return deaths, p.greet(ctx)
	})
}

// create makes the descriptors of a process, which start must close.
func (a *Agent) create(terminal *pb.TerminalSize, start func(p *process, fds [4]int) (<-chan Death, error)) (*process, error) {
	var ours [4]*os.File
	var theirs [4]int
	// The pipes are made as the user, since gVisor lets only their maker open /dev/stdin.
	err := a.files.as(false).with(func() (err error) {
		if terminal != nil {
			ours, theirs, err = inTerminal(terminal)
		} else {
			ours, theirs, err = descriptors()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p := &process{stdin: ours[0], control: ours[3], terminal: terminal != nil, dead: make(chan struct{}), notices: make(chan notice, 2)}
	p.stdout, p.stderr = newTap(p, pb.Event_STDOUT, ours[1]), newTap(p, pb.Event_STDERR, ours[2])
	deaths, err := start(p, theirs)
	if err != nil {
		p.close()
		return nil, fmt.Errorf("start a process: %w", err)
	}
	a.mu.Lock()
	a.live[p.pid] = p
	a.mu.Unlock()
	go func() {
		p.death = <-deaths
		close(p.dead)
	}()
	return p, nil
}

// greet waits for a fork to settle in the sandbox and say its id.
func (p *process) greet(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = p.control.SetDeadline(pb.LongAgo) })()
	kind, payload, err := p.hear()
	if err == nil && kind == controlReady {
		p.pid, err = strconv.Atoi(string(payload))
		return err
	}
	complaint := "it was killed"
	p.attach(func(_ pb.Event_Kind, text []byte) { complaint = string(text) })
	p.stderr.drain()
	return errors.New(complaint)
}

func (p *process) reseed() error {
	if err := p.tell(controlReseed, nil); err != nil {
		return err
	}
	_, _, err := p.hear()
	return err
}

// handOver gives a fork its program, and listens to what any process says from now on.
func (p *process) handOver(plan plan) error {
	if p.waits {
		if err := p.tell(controlStart, startFrame(plan)); err != nil {
			return fmt.Errorf("hand over the program: %w", err)
		}
		p.waits = false
	}
	go p.listen()
	return nil
}

// startReading passes the process's output to its sink from now on.
func (p *process) startReading() {
	p.stdout.start()
	p.stderr.start()
}

// drain passes on all that the process has written so far.
func (p *process) drain() {
	p.mu.Lock()
	p.passBuffer()
	p.mu.Unlock()
	p.stdout.drain()
	p.stderr.drain()
}

func (p *process) alive() bool {
	select {
	case <-p.dead:
		return false
	default:
		return true
	}
}

// attach directs the process's output. With a nil sink it is thrown away.
func (p *process) attach(sink func(pb.Event_Kind, []byte)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passBuffer()
	p.sink = sink
	p.watchBuffer()
}

func (p *process) close() {
	for _, file := range []*os.File{p.stdin, p.control, p.stdout.file, p.stderr.file} {
		_ = file.Close()
	}
	p.closeBuffer()
}

// discard kills a process that runs no program, and waits until it has gone.
func (a *Agent) discard(p *process) {
	if p.alive() {
		_ = a.wall.Signal(p.pid, syscall.SIGKILL)
	}
	<-p.dead
	a.retire(p)
}

// retire frees a dead process. Its children may still write, and must not get SIGPIPE.
func (a *Agent) retire(p *process) {
	_, _ = p.stdin.Close(), p.control.Close()
	p.startReading()
	go func() {
		<-p.stdout.ended
		<-p.stderr.ended
		p.close()
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.live[p.pid] == p {
			delete(a.live, p.pid)
		}
	}()
}

// descriptors makes the three pipes and the control socket of a process. Its
// ends block, as programs expect.
func descriptors() (ours [4]*os.File, theirs [4]int, err error) {
	for i := range theirs {
		var ends [2]int
		if i == 3 {
			ends, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		} else if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err == nil {
			_ = unix.Fchmod(ends[0], 0o666) // or another uid could not open /dev/stdin
		}
		if err != nil {
			for made := range i {
				_, _ = ours[made].Close(), unix.Close(theirs[made])
			}
			return ours, theirs, fmt.Errorf("make pipes: %w", err)
		}
		if i == 0 {
			ends[0], ends[1] = ends[1], ends[0]
		}
		_ = unix.SetNonblock(ends[0], true)
		ours[i], theirs[i] = os.NewFile(uintptr(ends[0]), "pipe"), ends[1]
	}
	return ours, theirs, nil
}
