package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandfleet/sandfleet/schema"
)

// Runner runs programs and moves files in one sandbox.
type Runner struct {
	box     Box
	runtime Runtime
	files   *files
	mux     *yamux.Session

	// forking guards spare and template, and is held until a new process has said who it is.
	forking  sync.Mutex
	spare    *process
	template Template

	mu       sync.Mutex
	live     map[int]*process
	running  map[int]*run
	kernels  map[string]*process
	listener net.Listener
	bundle   []byte
}

// NewRunner returns the runner for a box. If the box is a Meter, it serves that too.
func NewRunner(box Box, runtime Runtime) *Runner {
	return &Runner{
		box: box, runtime: runtime, files: &files{box: box}, template: Plain,
		live: map[int]*process{}, running: map[int]*run{}, kernels: map[string]*process{},
	}
}

// Serve answers calls until the client hangs up, then frees what the runner
// holds. Ending the sandbox's processes is left to whoever built the wall.
func (r *Runner) Serve(conn io.ReadWriteCloser) (err error) {
	if r.mux, err = yamux.Server(conn, muxConfig()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var calls sync.WaitGroup
	for {
		stream, err := r.mux.Accept()
		if err != nil {
			break
		}
		calls.Go(func() { r.answer(ctx, stream) })
	}
	cancel()
	r.closeProcesses() // a call may be stuck on one of their pipes
	calls.Wait()
	r.closeProcesses()
	r.files.close()
	if r.listener != nil {
		_ = r.listener.Close()
	}
	return r.mux.Close()
}

func (r *Runner) answer(ctx context.Context, stream net.Conn) {
	defer stream.Close()
	var request call
	k, payload, err := readFrame(stream)
	if err != nil || k != kindCall || json.Unmarshal(payload, &request) != nil {
		return
	}
	reply, err := r.dispatch(ctx, request, stream)
	if err == nil {
		err = writeJSON(stream, kindReply, reply)
	}
	if err != nil {
		failure, ok := errors.AsType[*schema.Error](err)
		if !ok {
			failure = &schema.Error{Message: err.Error()}
		}
		_ = writeJSON(stream, kindFailure, failure)
	}
	// The client may still be sending, and hangs up once it has read the answer.
	_, _ = io.Copy(io.Discard, stream)
}

func (r *Runner) dispatch(ctx context.Context, c call, stream net.Conn) (any, error) {
	meter, meters := r.box.(Meter)
	switch {
	case c.Op == opPrepare:
		return nil, r.Prepare(ctx, c.Template)
	case c.Op == opLimit && meters && c.Limits != nil:
		return nil, meter.Limit(ctx, *c.Limits)
	case c.Op == opCount && meters:
		return meter.Count(ctx)
	case c.Op == opReset:
		return nil, r.reset(ctx)
	case c.Op == opProxy:
		return r.proxy(ctx, c.CA)
	case c.Op == opRun && c.Program != nil:
		return r.run(ctx, *c.Program, stream)
	case c.Op == opStop:
		r.stop(c.PID)
		return nil, nil
	case c.Op == opSignal:
		return nil, r.signal(c.PID, syscall.Signal(c.Signal))
	case c.Op == opInput:
		return nil, r.input(c.PID, &blobReader{r: stream}, c.Last)
	case c.Op == opForget:
		r.forgetContext(c.Context)
		return nil, nil
	}
	return r.files.serve(c, stream)
}

// reset returns the sandbox to how it began.
func (r *Runner) reset(ctx context.Context) error {
	r.forking.Lock()
	r.spare = nil
	template := r.template
	r.forking.Unlock()
	if err := r.killAll(ctx); err != nil {
		return err
	}
	r.closeProcesses()
	if err := r.files.wipe(); err != nil {
		return fmt.Errorf("delete the last case's files: %w", err)
	}
	if err := r.trust(); err != nil {
		return err
	}
	return r.Prepare(ctx, template)
}

func (r *Runner) closeProcesses() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for pid, p := range r.live {
		p.close()
		delete(r.live, pid)
	}
}

// pause waits for a moment, or returns the error of a context that has ended.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
