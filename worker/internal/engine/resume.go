package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Origin is a snapshot to start from.
type Origin struct {
	Saved
	Parts snapshot.Source
	// Continues is set for the one session that goes on from where it was paused, moved or
	// lost. Any other is a copy (a fork, a rollback, a new session), and draws new random seeds.
	Continues bool
	// Still keeps the programs in its memory stopped until the session's Thaw is called.
	Still bool
}

// Resume is Open from a snapshot. It takes the memory if it can, and else the files
// alone. If the snapshot had memory that was left, the session's WhyNoMemory says why.
func (e *Engine) Resume(ctx context.Context, req schema.SessionRequest, network *Network, allowRoot bool, from Origin) (s *Session, memoryKept bool, err error) {
	ctx, span := tracer.Start(ctx, "resume")
	defer func() { endSpan(span, err) }()
	saved, err := parseState(from.State)
	if err != nil {
		return nil, false, err
	}
	limits := req.Limits.Or(schema.DefaultDiskLimits())
	spec := e.spec(forkserver.Data, limits, true, allowRoot)
	var b *box
	var whyNot string
	if from.Memory != "" {
		if whyNot = e.misfit(from.Memory, saved, limits, spec.Root); whyNot == "" {
			b, err = e.restore(ctx, spec, limits, network, from)
		}
	}
	if unfit, ok := errors.AsType[sandbox.Unfit](err); ok {
		e.pools.log.Warn("cannot restore a session's memory", "error", err)
		whyNot, err = unfit.Error(), nil
	}
	if memoryKept = b != nil; err == nil && !memoryKept {
		b, err = e.createFrom(ctx, spec, limits, network, from.Parts)
	}
	if err != nil {
		return nil, false, err
	}
	s = e.newSession(ctx, b, limits, req.Env)
	s.whyNoMemory = whyNot
	s.adopt(saved, memoryKept, from.Continues)
	if s.frozen = memoryKept && from.Still; !s.frozen {
		b.changes.noteThawed(ctx, b.agent)
	}
	return s, memoryKept, nil
}

// Thaw lets the programs of a Still origin run. It comes before any other call but Close.
func (s *Session) Thaw(ctx context.Context) {
	if s.frozen {
		thaw, _ := s.freeze(ctx) // It is frozen already.
		thaw()
	}
}

// WhyNoMemory says why Resume left a snapshot's memory, or returns "".
func (s *Session) WhyNoMemory() string { return s.whyNoMemory }

func (e *Engine) misfit(memory string, saved state, limits schema.Limits, root bool) string {
	switch offer, whyNot := e.Memory(); {
	case offer == "":
		return whyNot
	case offer != memory:
		return "the memory was saved with another tier, runtime, kernel or processor"
	}
	return saved.misfit(limits, root)
}

// restore returns a sandbox with the snapshot's memory, whose programs run unless it is to be still.
func (e *Engine) restore(ctx context.Context, spec sandbox.Spec, limits schema.Limits, network *Network, from Origin) (*box, error) {
	made, err := e.driver.(sandbox.Checkpointer).Restore(ctx, spec, from.Parts)
	if err != nil {
		return nil, fmt.Errorf("restore a sandbox: %w", err)
	}
	b, err := openBox(ctx, made, spec)
	if err != nil {
		return nil, err
	}
	if err = b.setUp(ctx, limits, network); err == nil && !from.Continues {
		err = b.agent.Reseed(ctx)
	}
	if err == nil {
		err = b.agent.SuspendWatches(ctx, false)
	}
	if err == nil {
		if b.changes.noteFrozen(ctx, b.agent); !from.Still {
			err = made.Freeze(ctx, false)
		}
	}
	if err != nil {
		return nil, errors.Join(err, b.destroy())
	}
	return b, nil
}

// createFrom is acquire for a sandbox that starts with a snapshot's files, which no pool can have.
func (e *Engine) createFrom(ctx context.Context, spec sandbox.Spec, limits schema.Limits, network *Network, parts snapshot.Source) (*box, error) {
	layer, err := parts.Open(ctx, sandbox.FilesPart)
	if err != nil {
		return nil, err
	}
	defer layer.Close()
	made, err := e.driver.CreateFrom(ctx, spec, layer)
	if err != nil {
		return nil, fmt.Errorf("create a sandbox: %w", err)
	}
	b, err := warmBox(ctx, made, spec)
	if err != nil {
		return nil, err
	}
	if err := b.setUp(ctx, limits, network); err != nil {
		return nil, errors.Join(err, b.destroy())
	}
	b.changes.noteFrozen(ctx, b.agent)
	return b, nil
}
