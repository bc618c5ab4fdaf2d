package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) Session(id string) session.Session { return inside{t.reach(id, t.wakeForCall), t} }

func (t tenant) Visit(id string, resumes func(schema.Session) bool) session.Session {
	return inside{t.reach(id, func(ctx context.Context, record queue.SessionRecord) error {
		if record.State == queue.SessionPaused && !resumes(record.Session()) {
			return door.ErrPaused
		}
		return t.wakeForCall(ctx, record)
	}), t}
}

// inside holds cells, commands, and every call that names a user, to the policy. It checks
// the arguments of some others, and relays the rest as they are.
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
	cell := relay.Cell{ID: queue.NewCellID(s.Ref, req.IdempotencyKey), Digest: keyedDigest(req), Request: req, MostMS: s.t.rules.MaxLimits.TimeoutMS}
	if err := s.admitCell(ctx, cell); err != nil {
		return result, err
	}
	telemetry.Label(span, "id", cell.ID, "tenant", s.Ref.Tenant, "tier", string(s.Ref.Tier))
	began := time.Now()
	if result, err = s.RunCell(ctx, cell, emit); errors.Is(err, errInterrupted) {
		return s.concludeCell(ctx, cell, began)
	}
	if result.Restored != nil && ctx.Err() == nil {
		s.delivered(ctx, cell.ID)
	}
	return result, err
}

// admitCell wants room in the store for a cell's result, unless it has one.
func (s inside) admitCell(ctx context.Context, cell relay.Cell) error {
	refusal := s.t.admitToStore(ctx, s.Ref.Tier, 0, func() error { return s.t.d.queue.Lanes.Refusal(s.Ref.Tier) })
	if !wire.HasCode(refusal, schema.CodeQueueFull) && !errors.Is(refusal, queue.ErrFull) {
		return nil // A cell can run while the store does not answer.
	}
	if cell.Digest != "" {
		record, _ := s.t.d.queue.Results.Record(ctx, queue.Ref{Tier: s.Ref.Tier, Tenant: s.Ref.Tenant, ID: cell.ID})
		if record.State == queue.Done {
			return nil
		}
	}
	return refusal
}

// delivered ends a session's Restored. Should that fail, the next result has it too.
func (s inside) delivered(ctx context.Context, cell string) {
	ctx, cancel := context.WithTimeout(ctx, queue.Lease)
	defer cancel()
	_ = s.t.reach(s.Ref.ID, func(context.Context, queue.SessionRecord) error { return nil }).Delivered(ctx, cell)
}

// concludeCell gives a result to a cell that was in flight when its worker or its
// sandbox failed, unless it has one.
func (s inside) concludeCell(ctx context.Context, cell relay.Cell, began time.Time) (schema.Result, error) {
	d, e := s.t.d, execution{ref: queue.Ref{Tier: s.Ref.Tier, Tenant: s.Ref.Tenant, ID: cell.ID}}
	result := queue.InFlight(e.ref)
	result.TraceID = telemetry.TraceID(ctx)
	info, _ := s.t.GetSession(ctx, s.Ref.ID) // Lists can do without its labels.
	about := queue.AboutCell(info, cell.Request)
	about.Accepted, about.Session = began, s.Ref.ID
	lost, err := d.queue.Results.Prepare(ctx, e.ref, cell.Digest, about, result)
	for err == nil && !e.done() {
		var won bool
		if e.record, won, err = d.queue.Results.Replace(ctx, e.ref, e.record, lost); won {
			d.roster.count(e.ref.Tier, result.Status)
			d.tallies[e.ref.Tier].Add(e.ref.Tenant, lost)
			telemetry.Audit{Tenant: s.Ref.Tenant, User: cell.Request.User, CodeSHA256: telemetry.CodeDigest(cell.Request), Session: s.Ref.ID}.Write(d.o.Audit, result)
		}
	}
	if err != nil {
		return schema.Result{}, err
	}
	stored, err := d.reply(ctx, e)
	if err != nil {
		return schema.Result{}, err
	}
	return stored.Whole(ctx)
}

func (s inside) Start(ctx context.Context, command session.Command) (_ int, err error) {
	ctx, span := telemetry.Span(ctx, "command", trace.WithSpanKind(trace.SpanKindServer))
	defer func() { telemetry.End(span, err) }()
	if err := s.checkUser(command.User); err != nil {
		return 0, s.t.d.refuse(ctx, err)
	}
	if most := s.t.rules.MaxLimits.TimeoutMS; most > 0 {
		command.TimeoutMS = min(cmp.Or(command.TimeoutMS, most), most)
	}
	return s.Client.Start(ctx, command)
}

func (s inside) Output(ctx context.Context, pid int, from schema.Reading) (schema.CommandOutput, error) {
	return s.unless(from.Validate()).Output(ctx, pid, from)
}

func (s inside) Resize(ctx context.Context, pid int, size schema.TerminalSize) error {
	return s.unless(size.Validate()).Resize(ctx, pid, size)
}

func (s inside) Watch(ctx context.Context, req schema.WatchRequest) (schema.Watch, error) {
	return s.unless(cmp.Or(req.Validate(), s.checkUser(req.User))).Watch(ctx, req)
}

func (s inside) Changes(ctx context.Context, id string, from schema.Reading) (schema.Changes, error) {
	return s.unless(from.Validate()).Changes(ctx, id, from)
}

func (s inside) Connect(ctx context.Context, port int) (schema.Connection, error) {
	return s.unless(schema.PortRequest{Port: port}.Validate()).Connect(ctx, port)
}

func (s inside) Send(ctx context.Context, id string, part schema.Sending) error {
	return s.awake().unless(part.Validate()).Send(ctx, id, part)
}

func (s inside) Receive(ctx context.Context, id string, from schema.Reading) (schema.Received, error) {
	return s.awake().unless(from.Validate()).Receive(ctx, id, from)
}

func (s inside) Disconnect(ctx context.Context, id string) error {
	return s.awake().Client.Disconnect(ctx, id)
}

// awake is for calls about a connection, which a paused session no longer has.
func (s inside) awake() inside {
	if s.Err == nil {
		s.Client = s.t.reach(s.Ref.ID, func(context.Context, queue.SessionRecord) error {
			return schema.Errorf(schema.CodeNotFound, "the connection ended when its session was paused; open another")
		})
	}
	return s
}

// unless returns a client whose every call fails with a refusal, if there is one.
func (s inside) unless(refusal error) relay.Client {
	if s.Err == nil {
		s.Err = s.t.d.refuse(context.Background(), refusal)
	}
	return s.Client
}

// As returns files whose every call fails if the user is refused.
func (s inside) As(user schema.User) session.Files {
	return s.unless(s.checkUser(user)).As(user)
}

// checkUser first refuses a wrong id, which names no tier.
func (s inside) checkUser(user schema.User) error {
	return cmp.Or(s.Err, s.t.rules.CheckUser(s.Ref.Tier, user))
}
