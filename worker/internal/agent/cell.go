package agent

import (
	"context"
	"io"
	"maps"
	"syscall"
	"time"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// A cell is interrupted this many times, this far apart, and then its kernel is killed.
const (
	interrupts        = 3
	betweenInterrupts = 800 * time.Millisecond
)

// kernelName identifies the interpreter of a context.
type kernelName struct {
	language, context string
	root              bool
}

// startCell runs code in the kernel of its context: an interpreter that outlives it.
func (a *Agent) startCell(c call, r *run, code []byte) (await func() (*pb.Exit, error), err error) {
	stdin, err := io.ReadAll(c.ReadBlob())
	if err != nil {
		return nil, err
	}
	name := kernelName{r.program.Language, r.program.Context, r.program.Root}
	var lost bool
	if r.process, lost, err = a.kernel(c.ctx, name, r.program); err != nil {
		return nil, err
	}
	a.begin(c, r, func() {
		// A kernel that takes no more input must not keep the agent from stopping it.
		go r.tell(controlCell, cellFrame(r.program, code, stdin)) //nolint:errcheck // shows as its death
	})
	r.startReading()
	return func() (*pb.Exit, error) {
		exit, err := a.awaitCell(a.life, r)
		if err != nil {
			return nil, err
		}
		if exit.StateLost {
			r.drain()
			a.forget(name, r.process)
		}
		exit.StateLost = exit.StateLost || lost
		return exit, nil
	}, nil
}

// kernel returns the context's interpreter, and whether it replaces one that died.
func (a *Agent) kernel(ctx context.Context, name kernelName, program *pb.Program) (p *process, lost bool, err error) {
	a.mu.Lock()
	p = a.kernels[name]
	a.mu.Unlock()
	if p != nil && p.alive() {
		for len(p.notices) > 0 {
			<-p.notices
		}
		return p, false, nil
	}
	plan := a.planKernel(program)
	fresh, err := a.obtain(ctx, plan)
	if err != nil {
		return nil, false, err
	}
	if p != nil {
		a.forget(name, p)
	}
	a.mu.Lock()
	a.kernels[name] = fresh
	a.mu.Unlock()
	_ = fresh.stdin.Close()
	return fresh, p != nil, fresh.handOver(plan)
}

func (a *Agent) awaitCell(ctx context.Context, r *run) (*pb.Exit, error) {
	var (
		stopping, again = r.stopping, (<-chan time.Time)(nil)
		begun, stopped  bool
		sent            int
	)
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-r.dead:
			a.killStarted(r)
			exit, err := r.exit()
			exit.Stopped, exit.StateLost = stopped, true
			return exit, err
		case n := <-r.notices:
			if n.done {
				if stopped {
					a.killStarted(r)
				}
				return &pb.Exit{Code: n.code, Stopped: stopped, WallNanos: int64(time.Since(r.began))}, nil
			}
			if begun = true; !stopped {
				continue
			}
		case <-stopping:
			stopping, stopped = nil, true
		case <-again:
			sent++
		}
		again = time.After(betweenInterrupts)
		if sent >= interrupts {
			_ = a.wall.Signal(r.pid, syscall.SIGKILL)
		} else if begun {
			_ = a.wall.Signal(r.pid, syscall.SIGINT)
			a.killStarted(r) // it may be waiting for one of them with signals ignored
		}
	}
}

// forget ends a kernel, unless that has been done.
func (a *Agent) forget(name kernelName, p *process) {
	a.mu.Lock()
	current := a.kernels[name] == p
	if current {
		delete(a.kernels, name)
	}
	a.mu.Unlock()
	if current {
		a.discard(p)
	}
}

func (a *Agent) forgetContext(context string) {
	a.mu.Lock()
	kernels := maps.Clone(a.kernels)
	a.mu.Unlock()
	for name, p := range kernels {
		if name.context == context {
			a.forget(name, p)
		}
	}
}
