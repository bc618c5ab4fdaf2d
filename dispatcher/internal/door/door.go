// Package door says what a front door may ask of the dispatcher. A door only
// translates: validation, policy, limits and tracing all lie behind these
// interfaces.
//
// Every error is a *schema.Error, or that of the call's context. The caller's
// trace travels in the context, as does the call's claim on the budget of memory.
// A door names the claim's tenant, and takes room before it reads a body.
package door

import (
	"context"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

// TokenKey is where in a session's metadata E2B's door keeps the token that opens it.
const TokenKey = "e2b.token"

// ErrPaused is the refusal of a visit.
var ErrPaused = schema.Errorf(schema.CodeConflict, "the session is paused, and its ports do not resume it")

// ResumesOnRequest reports whether traffic from outside may resume a session.
func ResumesOnRequest(s schema.Session) bool { return !s.Ports.StayPaused }

// Gate finds out who is calling.
type Gate interface {
	// ByKey returns the tenant that owns an API key. A fleet with no keys
	// returns its default tenant for any key.
	ByKey(key string) (Tenant, error)
	// ByName returns a tenant that NATS has already authenticated.
	ByName(name string) (Tenant, error)
	// BySession returns a session and its tenant, to a door that goes on to check a token of the session's.
	BySession(ctx context.Context, id string) (Tenant, schema.Session, error)
	// ByToken is BySession for the oldest session whose metadata has a match under TokenKey. It tries every session of the fleet.
	ByToken(ctx context.Context, matches func(token string) bool) (Tenant, schema.Session, error)
	// Keyless reports whether the fleet serves callers that have no key.
	Keyless() bool
	// Ready returns nil when the fleet can take a job, and else the reason.
	Ready(ctx context.Context) error
}

// Tenant is the fleet as one tenant sees it.
type Tenant interface {
	Name() string
	// MaxLimits returns the most that the policy allows, or zero where it sets no ceiling.
	MaxLimits() schema.Limits
	// E2BNetwork returns the profile, if any, of an E2B sandbox or build that names none.
	E2BNetwork() string
	Executions
	Sessions
	Lasting
	Ports
	Images
	Notes
	Operations
	// Fleet describes workers and queues, and names no tenant.
	Fleet(ctx context.Context) (schema.Fleet, error)
}

// Executions runs one-shot jobs.
type Executions interface {
	// Expect refuses a job of that many bytes, unread, if there is no room for it now.
	Expect(ctx context.Context, bytes int64) error
	// Run queues a job and waits for its result. Unless emit is nil, it gets
	// the job's stdout, stderr and output events, numbered, from one goroutine
	// at a time; a slow emit loses events and delays nobody else. If ctx ends
	// first the job goes on, and the returned result holds its id. Once the
	// job is stored, Run empties the call's claim.
	Run(ctx context.Context, req schema.Request, emit func(schema.Event)) (Result, error)
	// Submit returns once the job is durable.
	Submit(ctx context.Context, req schema.Request) (Result, error)
	// Batch queues many jobs, and calls answer once for each, on the calling goroutine. If ctx
	// ends first, the jobs that were queued go on, and the rest are answered with errors.
	// It fails before the first answer, with nothing queued, or else with answer's error.
	Batch(ctx context.Context, batch Batch, answer func(Member) error) error
	// Result returns the result, or without wait the present status.
	Result(ctx context.Context, id string, wait bool) (Result, error)
	// Cancel ends a job or a cell and returns its one result, which is another
	// than "canceled" if it ended first.
	Cancel(ctx context.Context, id string) (Result, error)
}

// Sessions manages stateful sandboxes.
type Sessions interface {
	CreateSession(ctx context.Context, req schema.SessionRequest) (schema.Session, error)
	ListSessions(ctx context.Context) ([]schema.Session, error)
	GetSession(ctx context.Context, id string) (schema.Session, error)
	ExtendSession(ctx context.Context, id string, to schema.Lifetimes) (schema.Session, error)
	DeleteSession(ctx context.Context, id string) error
	// SetEgress replaces the rules that narrow a session's network, and ends its connections to hosts.
	SetEgress(ctx context.Context, id string, to schema.Egress) (schema.Session, error)
	// Usage takes a sample, and returns it after those of earlier calls. A paused session has none, and stays paused.
	Usage(ctx context.Context, id string) ([]schema.Sample, error)
	// Session returns the inside of a session at no cost. A wrong id fails
	// the first call. Cells get ids, and Result finds them like any job's.
	Session(id string) session.Session
	// Visit is Session, but a call fails with ErrPaused where it would resume a session for which resumes is false.
	Visit(id string, resumes func(schema.Session) bool) session.Session
}
