package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// leastStandbyTimeout makes what may be left of a compiler's start a small part of the job's time.
const leastStandbyTimeout = 5 * time.Second

// standbyFor returns the compiler that could be waiting for a request. Only an operator's
// image runs anything unasked, and one that has started cannot take the request's variables.
func (e *Engine) standbyFor(s *source, req schema.Request, limits schema.Limits) sandbox.Standby {
	if s.Standby == "" || e.image.Runtime.Cold || len(req.Env) > 0 || isFalse(req.Warm) ||
		limits.CPUMS > 0 || limits.TimeoutMS < leastStandbyTimeout.Milliseconds() {
		return sandbox.Standby{}
	}
	limits.TimeoutMS, limits.OutputBytes = 0, 0
	if wanted := (sandbox.Standby{Language: req.Language, Limits: limits}); e.pools.mayStandBy(wanted) {
		return wanted
	}
	return sandbox.Standby{}
}

// mostStandbys bounds the kinds of compiler that wait, since callers choose their limits and no job accounts for their memory.
const mostStandbys = 2

func (ps *pools) mayStandBy(wanted sandbox.Standby) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	others := 0
	for spec := range ps.bySpec {
		if spec.Standby == wanted {
			return true
		} else if spec.Standby.Language != "" {
			others++
		}
	}
	return others < mostStandbys
}

// standBy starts a compiler in a sandbox that no job is waiting for.
func (e *Engine) standBy(ctx context.Context, b *box) error {
	limits := b.spec.Standby.Limits
	s, err := e.source(ctx, schema.Request{Language: b.spec.Standby.Language}, "")
	if err != nil {
		return err
	}
	s.files, s.site.Sources, s.site.Limits = nil, nil, limits
	command := s.StandbyCommand(s.site)
	err = b.meter.Limit(ctx, limits)
	for _, file := range s.withKit() {
		if err == nil {
			err = supply(ctx, b.agent.Files(""), file)
		}
	}
	if err == nil {
		_, err = b.agent.Start(ctx, &pb.Program{
			Mode: pb.Program_COMMAND, Args: command.Args, Env: merge(command.Env, command.Fixed), Dir: languages.Home, Processes: limits.Processes,
		}, "", nil)
	}
	if err != nil {
		return fmt.Errorf("start a compiler ahead: %w", err)
	}
	return nil
}
