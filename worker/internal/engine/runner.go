package engine

import (
	"context"
	"fmt"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// runner runs one program any number of times, each from clean memory and files.
type runner struct {
	attempt *attempt
	// execution is the program, before it is given a case. Its box is the runner's.
	execution execution
	place     place
	used      bool
}

// mostKeptBytes bounds what an agent holds between cases, since on some tiers that takes the sandbox's memory.
const mostKeptBytes = 4 << 20

// keptFiles counts the program's files that its agent can put back by itself, which saves each case their transfer.
func (r *runner) keptFiles(x execution) (n int) {
	if x.index == nil || r.place.spec.Disk {
		return 0
	}
	room := min(mostKeptBytes, int(x.limits.MemoryMB<<20/32))
	for _, file := range r.execution.request.Files {
		if room -= len(file.Text) + len(file.Bytes); room < 0 {
			break
		}
		n++
	}
	return n
}

// run runs a variant of the runner's execution, which may have more files after the program's.
func (r *runner) run(ctx context.Context, x execution) (outcome schema.Outcome, err error) {
	if err := r.renew(ctx); err != nil {
		return outcome, err
	}
	if kept := r.keptFiles(x); r.used {
		x.request.Files = x.request.Files[kept:]
	} else {
		x.keep = kept
	}
	x.box, r.used = r.execution.box, true
	r.attempt.current.Store(x.box)
	outcome, _, err = x.run(ctx, x.program(pb.Program_SCRIPT))
	return outcome, err
}

// renew leaves the runner with a sandbox as clean as a new one. A disk can
// have changed anywhere, so a sandbox with one is replaced.
func (r *runner) renew(ctx context.Context) error {
	b, limits := r.execution.box, r.execution.limits
	if b != nil && !r.used {
		return nil
	}
	if b == nil || b.spec.Disk {
		next, err := r.attempt.acquire(ctx, r.place, limits)
		if err == nil {
			r.close()
			r.execution.box, r.used = next, false
		}
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, unresponsive)
	defer cancel()
	if err := b.agent.Reset(ctx); err != nil {
		return fmt.Errorf("reset the sandbox: %w", err)
	}
	if err := b.meter.Limit(ctx, limits); err != nil {
		return fmt.Errorf("set limits: %w", err)
	}
	return nil
}

func (r *runner) close() {
	if r != nil && r.execution.box != nil {
		r.attempt.engine.pools.release(r.execution.box)
	}
}
