package engine

import (
	"context"
	"io"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

var _ session.Builder = (*Session)(nil)

// RunStep implements session.Builder.
func (s *Session) RunStep(ctx context.Context, step session.Step, emit func(schema.Event)) (schema.Outcome, error) {
	s.box.changes.touch()
	s.box.share.Load().Wake()
	ctx, span := tracer.Start(ctx, "run")
	request := schema.Request{Command: step.Args, Code: step.Script, Env: step.Env, Cwd: step.Dir, User: schema.Root}
	x := execution{box: s.box, request: request, limits: s.limits, emit: emit, budget: newBudget(request)}
	program := x.program(pb.Program_SCRIPT)
	program.Language, program.Step = "", &pb.Step{User: step.User, FreeUser: step.FreeUser}
	outcome, _, err := x.run(ctx, program)
	endSpan(span, err, attribute.String("sandfleet.status", string(outcome.Status)))
	outcome.Stdout, outcome.Stderr, outcome.StdoutBytes, outcome.StderrBytes = tail(outcome.Stdout), tail(outcome.Stderr), nil, nil
	return outcome, s.explain(err)
}

func tail(text string) string {
	return strings.ToValidUTF8(text[max(len(text)-session.StepTailBytes, 0):], "")
}

// Unpack implements session.Builder.
func (s *Session) Unpack(ctx context.Context, to session.Destination, tar io.Reader) error {
	s.box.changes.touch()
	return s.explain(s.box.agent.Unpack(ctx, &pb.Unpack{To: []byte(to.Path), Lone: to.Lone, Owner: to.Owner}, tar))
}
