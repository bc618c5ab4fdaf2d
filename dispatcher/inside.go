package dispatcher

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) Session(id string) session.Session { return inside{t.reach(id), t} }

// inside holds cells, and every call that names a user, to the policy. It relays
// the others as they are.
type inside struct {
	relay.Client
	t tenant
}

func (s inside) Exec(ctx context.Context, req schema.Request, emit func(schema.Event)) (result schema.Result, err error) {
	ctx, span := telemetry.Span(ctx, "cell", trace.WithSpanKind(trace.SpanKindServer))
	defer func() {
		err = s.t.d.refuse(ctx, err)
		telemetry.End(span, err)
	}()
	if err := cmp.Or(req.ValidateCell(), s.t.rules.Check(req), s.checkUser(req.User)); err != nil {
		return result, err
	}
	cell := relay.Cell{ID: queue.NewCellID(s.Ref, req.IdempotencyKey), Digest: keyedDigest(req), Request: req}
	telemetry.Label(span, "id", cell.ID, "tenant", s.Ref.Tenant, "tier", string(s.Ref.Tier))
	return s.RunCell(ctx, cell, emit)
}

func (s inside) Start(ctx context.Context, command session.Command) (int, error) {
	if err := s.checkUser(command.User); err != nil {
		return 0, s.t.d.refuse(ctx, err)
	}
	return s.Client.Start(ctx, command)
}

// As returns files whose every call fails if the user is refused.
func (s inside) As(user schema.User) session.Files {
	if s.Err == nil {
		s.Err = s.t.d.refuse(context.Background(), s.checkUser(user))
	}
	return s.Client.As(user)
}

// checkUser first refuses a wrong id, which names no tier.
func (s inside) checkUser(user schema.User) error {
	return cmp.Or(s.Err, s.t.rules.CheckUser(s.Ref.Tier, user))
}
