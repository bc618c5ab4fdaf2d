//go:build linux

package worker

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// host is the worker's relay.Host.
type host struct{ *sessions }

func (h host) Started(tier schema.Tier, tenant, id string) (list []schema.ExecutionDetails) {
	for _, held := range h.w.executions.all() {
		describe, ref := held.describe.Load(), held.ref
		if describe == nil || ref.Tier != tier || tenant != "" && ref.Tenant != tenant || id != "" && ref.ID != id {
			continue
		}
		e := (*describe)()
		if e.Worker = h.w.o.Name; id == "" {
			e.Program = schema.Program{}
		}
		list = append(list, e)
	}
	return list
}

func (h host) Bills(ctx context.Context, tier schema.Tier) []queue.Bill {
	var billing errgroup.Group
	billing.SetLimit(16)
	for _, session := range h.list() {
		if session.ref.Tier == tier && session.billDue(queue.Heartbeat/4) {
			billing.Go(func() error { session.billIfOpen(ctx); return nil })
		}
	}
	_ = billing.Wait()
	return h.w.tallies[tier].Bills.Current()
}
