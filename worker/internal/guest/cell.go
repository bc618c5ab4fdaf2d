package guest

import (
	"context"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// A cell is interrupted this many times, this far apart, and then its kernel is killed.
const (
	interrupts        = 3
	betweenInterrupts = 800 * time.Millisecond
)

// runCell runs code in the kernel of its context: an interpreter that outlives it.
func (r *Runner) runCell(ctx context.Context, program Program, code []byte, stream net.Conn) (Exit, error) {
	stdin, err := io.ReadAll(&blobReader{r: stream})
	if err != nil {
		return Exit{}, err
	}
	kernel, lost, err := r.kernel(ctx, program)
	if err != nil {
		return Exit{}, err
	}
	active := r.begin(kernel, Cell, stream)
	// A kernel that takes no more input must not keep the runner from stopping it.
	go writeFrame(kernel.control, controlCell, cellFrame(program, code, stdin)) //nolint:errcheck // shows as its death
	exit, err := r.awaitCell(ctx, active)
	r.finish(active)
	if exit.StateLost {
		r.forget(kernelName(program))
	}
	exit.StateLost = exit.StateLost || lost
	return exit, err
}

func kernelName(program Program) string { return string(program.Language) + "/" + program.Context }

// kernel returns the context's interpreter, and whether it replaces one that died.
func (r *Runner) kernel(ctx context.Context, program Program) (p *process, lost bool, err error) {
	name := kernelName(program)
	r.mu.Lock()
	p = r.kernels[name]
	r.mu.Unlock()
	if p != nil && p.alive() {
		for len(p.notices) > 0 {
			<-p.notices
		}
		return p, false, nil
	}
	lost = p != nil

	how, argv := startKernel, []string{r.runtime.Languages[program.Language], "-c", "from _sandfleet.kernel import serve; serve()"}
	if program.Language == schema.JavaScript {
		source, _ := sources.ReadFile("python/node/kernel.js")
		how, argv = startAttached, r.runtime.nodeCommand("--expose-internals", "-e", string(source))
	} else if needsColdStart(program) {
		how = startCold
	}
	fresh, err := r.take(ctx, how == startKernel)
	if err != nil {
		return nil, lost, err
	}
	r.forget(name)
	r.mu.Lock()
	r.kernels[name] = fresh
	r.mu.Unlock()
	_ = fresh.stdin.Close()
	return fresh, lost, fresh.launch(how, program, argv, startupOnly(program.Env))
}

// startupOnly returns the variables that an interpreter must have from its start.
func startupOnly(env map[string]string) map[string]string {
	early := map[string]string{}
	for name, value := range env {
		if startupVariable.MatchString(name) || strings.HasPrefix(name, "NODE_") {
			early[name] = value
		}
	}
	return early
}

func (r *Runner) awaitCell(ctx context.Context, active *run) (Exit, error) {
	var (
		stopping, again = active.stopping, (<-chan time.Time)(nil)
		begun, stopped  bool
		sent            int
	)
	for {
		select {
		case <-ctx.Done():
			return Exit{}, ctx.Err()
		case <-active.dead:
			r.killStarted(active)
			exit, err := active.exit()
			exit.Stopped, exit.StateLost = stopped, true
			return exit, err
		case n := <-active.notices:
			if n.done {
				if stopped {
					r.killStarted(active)
				}
				return Exit{Code: n.code, Stopped: stopped, Wall: time.Since(active.began)}, nil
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
			_ = r.box.Signal(active.pid, syscall.SIGKILL)
		} else if begun {
			_ = r.box.Signal(active.pid, syscall.SIGINT)
			r.killStarted(active) // it may be waiting for one of them with signals ignored
		}
	}
}

// forget ends a kernel, if there is one by that name.
func (r *Runner) forget(name string) {
	r.mu.Lock()
	p := r.kernels[name]
	delete(r.kernels, name)
	r.mu.Unlock()
	if p != nil {
		r.discard(p)
	}
}

func (r *Runner) forgetContext(context string) {
	for _, language := range []schema.Language{schema.Python, schema.JavaScript} {
		r.forget(kernelName(Program{Language: language, Context: context}))
	}
}
