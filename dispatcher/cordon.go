package dispatcher

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) CordonWorker(ctx context.Context, name string) (schema.WorkerStatus, error) {
	return t.order(ctx, name, relay.Cordon)
}

func (t tenant) UncordonWorker(ctx context.Context, name string) (schema.WorkerStatus, error) {
	return t.order(ctx, name, relay.Uncordon)
}

func (t tenant) DrainWorker(ctx context.Context, name string) (schema.WorkerStatus, error) {
	return t.order(ctx, name, relay.Drain)
}

// order tells each worker that has the name.
func (t tenant) order(ctx context.Context, name string, order relay.Order) (schema.WorkerStatus, error) {
	return serve(ctx, t, string(order), func(ctx context.Context) (none schema.WorkerStatus, _ error) {
		if !t.rules.FleetWide {
			return none, schema.Errorf(schema.CodeForbidden, "only an operator may %s a worker; send an operator's key, over HTTP", order)
		}
		named := func() []entry {
			return slices.DeleteFunc(t.d.roster.fresh(ctx), func(e entry) bool { return e.Status.Name != name })
		}
		unknown := schema.Errorf(schema.CodeNotFound, "there is no live worker %.80q; `sandfleet status` and GET /v1/fleet have the names", name)
		reports := named()
		if len(reports) == 0 {
			return none, unknown
		}
		t.auditOperator("*", "call", string(order), "worker", name)
		// One that fails or stalls keeps the order from no other.
		var telling errgroup.Group
		for _, e := range reports {
			telling.Go(func() error {
				return t.d.clientOf(queue.SessionRef{Tier: e.Tier, Instance: e.Instance}).Order(ctx, order)
			})
		}
		switch err := telling.Wait(); {
		case wire.HasCode(err, schema.CodeNotFound):
			return none, schema.Errorf(schema.CodeConflict, "worker %q is of a release that takes no orders; send it SIGTERM to drain it", name)
		case wire.HasCode(err, schema.CodeSessionLost):
			return none, unavailable("worker %q does not answer; try again", name)
		case err != nil:
			return none, err
		}
		if reports = named(); len(reports) == 0 {
			return none, unknown
		}
		return workers(reports)[0], nil
	})
}
