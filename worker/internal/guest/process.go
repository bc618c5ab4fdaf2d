package guest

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
)

// process is a fork of a template, with the runner's ends of its descriptors.
type process struct {
	pid            int
	stdin, control *os.File
	stdout, stderr *tap

	// dead is closed once death is set.
	dead  chan struct{}
	death Death
	// notices gets the kernel's begun and done frames.
	notices chan notice

	// mu orders everything that is sent to sink.
	mu   sync.Mutex
	sink func(kind, []byte)
}

// Prepare has a fork of the template wait for the next program. One that waits
// already draws new random seeds, since it may have come from a snapshot.
func (r *Runner) Prepare(ctx context.Context, template Template) (err error) {
	r.forking.Lock()
	defer r.forking.Unlock()
	if err := r.files.open(); err != nil {
		return err
	}
	if old := r.spare; old != nil {
		if r.template == template && old.reseed() == nil {
			return nil
		}
		r.discard(old)
	}
	r.template = template
	r.spare, err = r.fork(ctx, template)
	return err
}

// take returns the waiting process, or else a new one. warm says whether it is
// to run Python as it is, and not to be replaced by an executable.
func (r *Runner) take(ctx context.Context, warm bool) (*process, error) {
	r.forking.Lock()
	defer r.forking.Unlock()
	if p := r.spare; p != nil {
		r.spare = nil
		if p.alive() {
			return p, nil
		}
	}
	if warm {
		return r.fork(ctx, r.template)
	}
	return r.fork(ctx, Plain)
}

func (r *Runner) fork(ctx context.Context, template Template) (*process, error) {
	ours, theirs, err := descriptors()
	if err != nil {
		return nil, err
	}
	deaths, err := r.box.Fork(ctx, template, theirs)
	for _, fd := range theirs {
		unix.Close(fd)
	}
	p := &process{stdin: ours[0], control: ours[3], dead: make(chan struct{}), notices: make(chan notice, 2)}
	p.stdout, p.stderr = newTap(p, kindStdout, ours[1]), newTap(p, kindStderr, ours[2])
	if err == nil {
		err = p.greet(ctx)
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("start a process: %w", err)
	}
	r.mu.Lock()
	r.live[p.pid] = p
	r.mu.Unlock()
	go func() {
		p.death = <-deaths
		close(p.dead)
	}()
	return p, nil
}

// greet waits for the process to settle in the sandbox and say its id.
func (p *process) greet(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = p.control.SetDeadline(time.Unix(1, 0)) })()
	k, payload, err := readFrame(p.control)
	if err == nil && k == controlReady {
		p.pid, err = strconv.Atoi(string(payload))
		return err
	}
	complaint := "it was killed"
	p.attach(func(_ kind, text []byte) { complaint = string(text) })
	p.stderr.drain()
	return errors.New(complaint)
}

func (p *process) reseed() error {
	if err := writeFrame(p.control, controlReseed, nil); err != nil {
		return err
	}
	_, _, err := readFrame(p.control)
	return err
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
func (p *process) attach(sink func(kind, []byte)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sink = sink
}

func (p *process) close() {
	for _, file := range []*os.File{p.stdin, p.control, p.stdout.file, p.stderr.file} {
		_ = file.Close()
	}
}

// discard kills a process that runs no program, and waits until it has gone.
func (r *Runner) discard(p *process) {
	if p.alive() {
		_ = r.box.Signal(p.pid, syscall.SIGKILL)
	}
	<-p.dead
	r.retire(p)
}

// retire frees a dead process. Its children may still write, and must not get SIGPIPE.
func (r *Runner) retire(p *process) {
	_, _ = p.stdin.Close(), p.control.Close()
	p.stdout.start()
	p.stderr.start()
	go func() {
		<-p.stdout.ended
		<-p.stderr.ended
		p.close()
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.live[p.pid] == p {
			delete(r.live, p.pid)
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
