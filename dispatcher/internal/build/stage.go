package build

import (
	"context"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/dispatcher/internal/dockerfile"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// stageRun is a stage part of the way through its steps.
type stageRun struct {
	*builder
	from *product
	base Base
	// at is the cache's snapshot of the last step, and zero before the first.
	at snapshot.Manifest
	// sandbox is nil for as long as every step is cached.
	sandbox Sandbox
	// userFreed is set once a step has taken the place of the sandbox's account.
	userFreed bool
}

// action is a step that is ready to be looked up, or done.
type action struct {
	// content is all that its result depends on, besides the files before it.
	content any
	do      func(context.Context, Sandbox) error
}

// stage returns an image that depends only on the plan and the cache, and never on how the Dockerfile was spelled.
func (b *builder) stage(ctx context.Context, s *dockerfile.Stage) (_ *product, err error) {
	r := &stageRun{builder: b, from: b.made[s.From]}
	config := r.from.config.DeepCopy()
	if config.Config = s.Config; len(s.Steps) == 0 {
		return &product{config: config}, nil
	}
	if r.base, err = b.asBase(ctx, r.from); err != nil {
		return nil, err
	}
	if err := r.steps(ctx, s.Steps); err != nil {
		return nil, err
	}
	layer, err := r.layer(ctx)
	if err != nil {
		return nil, blame(ctx, s.Steps[len(s.Steps)-1], err)
	}
	config.Created, config.RootFS.DiffIDs = v1.Time{Time: r.at.CreatedAt.UTC()}, append(config.RootFS.DiffIDs, layer)
	if len(config.History) > 0 {
		config.History = append(config.History, v1.History{Created: config.Created, CreatedBy: "sandfleet"})
	}
	return &product{config: config}, nil
}

func (r *stageRun) steps(ctx context.Context, steps []dockerfile.Step) error {
	defer func() {
		if r.sandbox != nil {
			r.sandbox.Close()
		}
	}()
	for _, step := range steps {
		began := time.Now()
		cached, err := r.step(ctx, step)
		if err != nil {
			return blame(ctx, step, err)
		}
		r.Holds = append(r.Holds, r.at.ID)
		r.Steps = append(r.Steps, schema.BuildStep{
			Line: step.Line, Instruction: brief(step), Cached: cached, WallMS: float64(time.Since(began).Microseconds()) / 1000,
		})
	}
	return nil
}

func (r *stageRun) step(ctx context.Context, step dockerfile.Step) (cached bool, err error) {
	r.say("Step %d/%d, line %d: %s", len(r.Steps)+1, r.total, step.Line, brief(step))
	act, err := r.prepare(ctx, step)
	if err != nil {
		return false, err
	}
	id := r.key(act.content)
	if r.sandbox == nil {
		if found, ok, err := r.lookUp(ctx, id); err != nil {
			return false, err
		} else if ok {
			r.at = found
			r.say("Cached")
			return true, nil
		}
		sandbox, err := r.Fleet.Open(ctx, r.base, r.at)
		if err != nil {
			return false, outside{err}
		}
		r.sandbox = sandbox
	}
	if err := act.do(ctx, r.sandbox); err != nil {
		return false, err
	}
	r.at, err = r.keep(ctx, id)
	return false, err
}

func (r *stageRun) prepare(ctx context.Context, step dockerfile.Step) (action, error) {
	switch {
	case step.Run != nil:
		return r.prepareRun(ctx, step.Run)
	case step.Copy != nil:
		return r.prepareCopy(ctx, step.Copy)
	}
	folder := part{Destination: session.Destination{Path: step.Folder.Path, Owner: step.Folder.User}}
	return action{content: folder, do: folder.send}, nil
}

func (r *stageRun) prepareRun(ctx context.Context, run *dockerfile.Run) (action, error) {
	step := session.Step{Args: run.Args, Script: run.Script, Env: run.Env, Dir: run.Dir, User: run.User}
	if r.userFreed = r.userFreed || dropsUser(run); !r.userFreed && wantsUser(run) {
		own, err := r.ownUser(ctx, "etc/passwd")
		if err != nil {
			return action{}, err
		}
		step.FreeUser, r.userFreed = own == "", own == ""
	}
	return action{content: []any{step, r.Request.Network}, do: func(ctx context.Context, sandbox Sandbox) error {
		outcome, err := sandbox.RunStep(ctx, step, func(e schema.Event) { r.Emit(schema.Event{Type: e.Type, Text: e.Text, Bytes: e.Bytes}) })
		if dropped := outcome.StdoutDroppedBytes + outcome.StderrDroppedBytes; dropped > 0 {
			r.say("\nThe log lacks %d bytes of this step's output, which passed limits.output_bytes", dropped)
		}
		if err != nil || outcome.Status == schema.StatusOK {
			return err
		}
		return failed(outcome, r.Request.Limits)
	}}, nil
}
