package relay

import (
	"context"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// Order is what an operator can tell a worker.
type Order string

// The orders.
const (
	Cordon   Order = "cordon"
	Uncordon Order = "uncordon"
	Drain    Order = "drain"
)

// Worker answers the calls that are about no one session.
type Worker interface {
	// Started describes a tenant's jobs and cells that run, and its cells whose results are being stored.
	// An empty tenant is any. With an id it describes only that one, and its program too.
	Started(tier schema.Tier, tenant, id string) []schema.ExecutionDetails
	// Bills brings them up to date first.
	Bills(ctx context.Context, tier schema.Tier) []queue.Bill
	Obey(order Order) error
}

// Started needs no session id. Like the next two, it is schema.CodeNotFound to a worker of an earlier release.
func (c Client) Started(ctx context.Context, id string) ([]schema.ExecutionDetails, error) {
	return call[[]schema.ExecutionDetails](ctx, c, args{Op: "started", Item: id}, streams{})
}

// Bills returns those that may be newer than the store's.
func (c Client) Bills(ctx context.Context) ([]queue.Bill, error) {
	return call[[]queue.Bill](ctx, c, args{Op: "bills"}, streams{})
}

// Order returns once the worker has begun to obey.
func (c Client) Order(ctx context.Context, order Order) error {
	_, err := call[none](ctx, c, args{Op: "order", Item: string(order)}, streams{})
	return err
}
