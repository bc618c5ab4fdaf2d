package dispatcher

import (
	"cmp"
	"context"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// defaultMaxSessions bounds the records of a tenant whose policy does not.
	defaultMaxSessions = 10_000
	// ledgerSlack is more sessions than start between two rounds of the keeper.
	ledgerSlack = 1000
)

// checkSessions refuses more sessions than the tenant may have.
func (t tenant) checkSessions(ctx context.Context, more int) error {
	most := cmp.Or(t.rules.MaxSessions, defaultMaxSessions)
	count := func() int {
		return len(t.d.ledger.find(func(r queue.SessionRecord) bool { return r.Ref.Tenant == t.Name() && !r.Over() && !r.Expired() }))
	}
	if count()+more+ledgerSlack <= most {
		return nil
	}
	if _ = t.d.keeper.follow(ctx); count()+more <= most {
		return nil
	}
	refusal := schema.Errorf(schema.CodeQueueFull, "the tenant's max_sessions is %d, and counts paused sessions too; delete some", most)
	refusal.RetryAfter = 5 * time.Second
	return refusal
}
