package dispatcher

import (
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/policy"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/schema"
)

// gate is the door.Gate that all front doors share.
type gate struct{ d *Dispatcher }

func (g gate) ByKey(key string) (door.Tenant, error) { return g.enter(g.d.policy.Load().ByKey(key)) }
func (g gate) ByName(name string) (door.Tenant, error) {
	return g.enter(g.d.policy.Load().ByName(name))
}
func (g gate) Keyless() bool { return g.d.policy.Load().Keyless() }

func (g gate) checkMetrics(key string) error {
	return g.d.refuse(context.Background(), g.d.policy.Load().CheckMetrics(key))
}

func (g gate) enter(rules *policy.Tenant, err error) (door.Tenant, error) {
	if err != nil {
		return nil, g.d.refuse(context.Background(), err)
	}
	return tenant{d: g.d, rules: rules}, nil
}

// tenant is a door.Tenant, under the policy that held when its call came.
type tenant struct {
	d     *Dispatcher
	rules *policy.Tenant
	sees  sight
	// fits has lifetimes lowered to the policy's cap, and not refused.
	fits bool
}

// foreignGate is for the doors of others' protocols, which choose lifetimes that their callers never see.
type foreignGate struct{ gate }

func (g foreignGate) ByKey(key string) (door.Tenant, error) {
	rules, err := g.d.policy.Load().ByKey(key)
	if err != nil {
		return g.enter(nil, err)
	}
	return tenant{d: g.d, rules: rules, fits: true}, nil
}

func (t tenant) Name() string             { return t.rules.Name }
func (t tenant) MaxLimits() schema.Limits { return t.rules.MaxLimits }
func (t tenant) E2BNetwork() string       { return t.rules.E2BNetwork }

func (t tenant) Fleet(ctx context.Context) (schema.Fleet, error) {
	fleet, err := t.d.fleet(ctx)
	return fleet, t.d.refuse(ctx, err)
}

func unavailable(format string, args ...any) *schema.Error {
	refusal := schema.Errorf(schema.CodeUnavailable, format, args...)
	refusal.RetryAfter = time.Second
	return refusal
}

func full(format string, args ...any) *schema.Error {
	refusal := schema.Errorf(schema.CodeQueueFull, format, args...)
	refusal.RetryAfter = time.Second
	return refusal
}

var errStoreFull = &schema.Error{
	Code: schema.CodeQueueFull, RetryAfter: 5 * time.Second,
	Message: "the fleet's store is full; try again once queued jobs have run and results have expired",
}

// refuse turns any error into what a door may get, and counts it.
func (d *Dispatcher) refuse(ctx context.Context, err error) error {
	err = refusalOf(ctx, err)
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		d.meters.refused(refusal.Code)
	}
	return err
}

func refusalOf(ctx context.Context, err error) error {
	refusal, ok := errors.AsType[*schema.Error](saved.Refusal(err))
	switch {
	case err == nil:
		return nil
	case ok:
		return refusal
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, queue.ErrFull):
		return errStoreFull
	}
	return unavailable("the fleet's queue or store does not answer (%v); try again", err)
}
