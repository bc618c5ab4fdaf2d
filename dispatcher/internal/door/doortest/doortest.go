// Package doortest stands in for the dispatcher where a door's test must
// choose what happens behind it, such as a fault in the middle of a stream.
package doortest

import (
	"context"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/schema"
)

// Gate admits one tenant, whose jobs are calls of OnRun. Any other call of the
// tenant panics.
type Gate struct {
	// Key is the tenant's key. Without one the fleet is keyless.
	Key   string
	OnRun func(ctx context.Context, req schema.Request, emit func(schema.Event)) (schema.Result, error)
	door.Tenant
}

func (g Gate) Keyless() bool                      { return g.Key == "" }
func (g Gate) Ready(context.Context) error        { return nil }
func (g Gate) ByName(string) (door.Tenant, error) { return g, nil }

func (g Gate) BySession(context.Context, string) (door.Tenant, schema.Session, error) {
	return nil, schema.Session{}, schema.Errorf(schema.CodeNotFound, "no such session")
}

func (g Gate) ByToken(ctx context.Context, _ func(string) bool) (door.Tenant, schema.Session, error) {
	return g.BySession(ctx, "")
}

func (g Gate) ByKey(key string) (door.Tenant, error) {
	if !g.Keyless() && key != g.Key {
		return nil, schema.Errorf(schema.CodeUnauthenticated, "unknown key")
	}
	return g, nil
}

func (g Gate) Run(ctx context.Context, req schema.Request, emit func(schema.Event)) (door.Result, error) {
	result, err := g.OnRun(ctx, req, emit)
	return door.Result{Result: result}, err
}

func (g Gate) Name() string                        { return "default" }
func (g Gate) Expect(context.Context, int64) error { return nil }

func (g Gate) Reach(context.Context, door.Target) (door.Tenant, error) { return g, nil }
