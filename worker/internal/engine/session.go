package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

const mostContexts = 64

// Session is a sandbox that keeps its state. It implements session.Session.
type Session struct {
	sessionFiles
	engine      *Engine
	limits      schema.Limits
	env         map[string]string
	close       sync.Once
	whyNoMemory string

	peaks peaks

	freezing sync.Mutex
	holders  int
	frozen   bool

	mu        sync.Mutex
	contexts  map[string]*cellContext
	bookmarks map[uint64]bookmark
}

// cellContext is one of a session's sets of variables.
type cellContext struct {
	session.Context
	// turn holds a value while a cell runs.
	turn chan struct{}
	// used is set once it may have variables.
	used atomic.Bool
	// unheard is set if a canceled cell or a resume lost the variables, and no result has said so.
	unheard atomic.Bool
}

var _ session.Session = (*Session)(nil)

// Open starts a session. The caller decides when it ends, and calls Close.
func (e *Engine) Open(ctx context.Context, req schema.SessionRequest, network *Network, allowRoot bool) (*Session, error) {
	limits := req.Limits.Or(schema.DefaultDiskLimits())
	spec := e.spec(forkserver.Data, limits, true, allowRoot)
	b, err := e.acquire(ctx, spec, limits, network)
	if err != nil {
		return nil, err
	}
	e.pools.favour(spec, true)
	b.changes.touch()
	return e.newSession(ctx, b, limits, req.Env), nil
}

func (e *Engine) newSession(ctx context.Context, b *box, limits schema.Limits, env map[string]string) *Session {
	b.claim(ctx, true, limits)
	return &Session{
		sessionFiles: sessionFiles{b, b.agent.Files(schema.Unprivileged)}, engine: e, limits: limits, env: env,
		contexts: map[string]*cellContext{}, bookmarks: map[uint64]bookmark{},
	}
}

// Close destroys the sandbox, and fails every call in progress.
func (s *Session) Close() { s.close.Do(func() { s.engine.pools.destroy(s.box) }) }

// Done is closed once the sandbox has gone, for whatever reason.
func (s *Session) Done() <-chan struct{} { return s.box.agent.Done() }

// Exec implements session.Cells.
func (s *Session) Exec(ctx context.Context, req schema.Request, emit func(schema.Event)) (schema.Result, error) {
	began, result := time.Now(), schema.Result{Isolation: s.engine.Isolation(), StateKept: new(true)}
	s.box.changes.touch()
	c, err := s.context(req.Context)
	if err != nil {
		return result, err
	}
	settings := s.describe(c)
	req.Language, req.Env = cmp.Or(req.Language, settings.Language, schema.Python), merge(s.env, req.Env)
	keeps := len(req.Command) == 0 && languages.Keeps(req.Language) || joinsJavaScript(req)
	if keeps {
		if err := s.awaitTurn(ctx, c); err != nil {
			return s.conclude(ctx, result, err)
		}
		defer func() { <-c.turn }()
		c.used.Store(true)
	}
	result.Timing.QueueMS = milliseconds(time.Since(began))

	began = time.Now()
	ctx, span := tracer.Start(ctx, "run")
	limits := s.limits
	limits.TimeoutMS = cmp.Or(req.Limits.TimeoutMS, limits.TimeoutMS)
	limits.CPUMS = cmp.Or(req.Limits.CPUMS, limits.CPUMS)
	limits.OutputBytes = cmp.Or(req.Limits.OutputBytes, limits.OutputBytes)
	x := execution{box: s.box, request: req, limits: limits, emit: emit, budget: newBudget(req), waited: new(time.Duration)}
	s.box.share.Load().Wake()
	if !keeps || joinsJavaScript(req) {
		var tidy func()
		x, result.Compile, tidy, err = s.compile(ctx, x)
		defer tidy()
	}
	var exit *pb.Exit
	if result.Status = compileFailure(result.Compile, schema.StatusCompileError); err == nil && result.Status == "" {
		if keeps {
			x.number = &result.ExecutionCount
		}
		program := x.program(pb.Program_CELL)
		program.Dir, program.CellDir = settings.Dir, req.Cwd
		result.Outcome, exit, err = s.run(ctx, x, program)
	}
	if result.Timing.CPUWaitMS = milliseconds(*x.waited); errors.Is(err, ErrHeldUp) {
		result.Status, result.Reason, err = schema.StatusLost, err.Error(), nil // A cell is never run again.
		if result.Compile != nil && result.Compile.Status == "" {
			result.Compile.Status = schema.StatusLost
		}
	}
	lost := exit.GetStateLost() && keeps
	if keeps && err == nil && exit != nil {
		lost = c.unheard.Swap(lost && result.Status == schema.StatusCanceled) || lost
	}
	result.StateKept, result.Omitted, result.Timing.RunMS = new(!lost), x.budget.omissions(), milliseconds(time.Since(began))
	if lost {
		result.Reason = cmp.Or(result.Reason, "the interpreter ended, so earlier variables are gone; files remain")
	}
	endSpan(span, err, attribute.String("sandfleet.status", string(result.Status)))
	return s.conclude(ctx, result, err)
}

// compile readies a cell that no interpreter takes as it is. The caller calls tidy whatever happens.
func (s *Session) compile(ctx context.Context, x execution) (_ execution, compiled *schema.Outcome, tidy func(), err error) {
	tidy = func() {}
	if len(x.request.Command) > 0 || x.request.Language == schema.Bash {
		return x, nil, tidy, nil
	}
	end, err := s.peaks.begin(ctx, s.box.meter, s.limits)
	if err != nil {
		return x, nil, tidy, err
	}
	if joinsJavaScript(x.request) {
		x, compiled, err = s.asJavaScript(ctx, x)
	} else {
		x, compiled, tidy, err = s.prepare(ctx, x)
	}
	end(&cmp.Or(compiled, &schema.Outcome{}).Usage)
	return x, compiled, tidy, err
}

// run is the execution's, with a peak of its own.
func (s *Session) run(ctx context.Context, x execution, program *pb.Program) (outcome schema.Outcome, exit *pb.Exit, err error) {
	end, err := s.peaks.begin(ctx, s.box.meter, s.limits)
	if err != nil {
		return outcome, nil, cmp.Or(s.box.failure(), err)
	}
	outcome, exit, err = x.run(ctx, program)
	end(&outcome.Usage)
	return outcome, exit, err
}

func (s *Session) conclude(ctx context.Context, result schema.Result, err error) (schema.Result, error) {
	if err != nil && ctx.Err() != nil && s.box.alive() {
		result.Status, err = schema.StatusCanceled, nil
	}
	return result, s.explain(err)
}

func (s *Session) awaitTurn(ctx context.Context, c *cellContext) error {
	select {
	case c.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.Done():
		return errors.New("the sandbox has gone")
	}
}

// context returns a context, creating it if it is new.
func (s *Session) context(name string) (*cellContext, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.contexts[name] == nil {
		if len(s.contexts) >= mostContexts {
			return nil, schema.Errorf(schema.CodeConflict, "a session has at most %d contexts; delete one, or use an existing one", mostContexts)
		}
		s.contexts[name] = &cellContext{Context: session.Context{Name: name}, turn: make(chan struct{}, 1)}
	}
	return s.contexts[name], nil
}

func (s *Session) describe(c *cellContext) session.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.Context
}

// PutContext implements session.Cells.
func (s *Session) PutContext(ctx context.Context, settings session.Context) error {
	s.box.changes.touch()
	c, err := s.context(settings.Name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	c.Context = settings
	s.mu.Unlock()
	return s.explain(s.box.agent.Forget(ctx, settings.Name))
}

// DeleteContext implements session.Cells.
func (s *Session) DeleteContext(ctx context.Context, name string) error {
	s.box.changes.touch()
	s.mu.Lock()
	_, found := s.contexts[name]
	delete(s.contexts, name)
	s.mu.Unlock()
	if !found {
		return schema.Errorf(schema.CodeNotFound, "the session has no context %q", name)
	}
	return s.explain(s.box.agent.Forget(ctx, name))
}

// Contexts implements session.Cells.
func (s *Session) Contexts(context.Context) (list []session.Context, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range maps.Values(s.contexts) {
		list = append(list, c.Context)
	}
	slices.SortFunc(list, func(a, b session.Context) int { return strings.Compare(a.Name, b.Name) })
	return list, s.check()
}
