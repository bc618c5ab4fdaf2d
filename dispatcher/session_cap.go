package dispatcher

import (
	"cmp"
	"context"
	"sync"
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

// openings counts the sessions that this dispatcher is making for each tenant.
type openings struct {
	mu       sync.Mutex
	byTenant map[string]int
	ended    broadcast
}

func (t tenant) maxSessions() int { return cmp.Or(t.rules.MaxSessions, defaultMaxSessions) }

// counts reports whether a session counts against max_sessions.
func counts(r queue.SessionRecord) bool { return !r.Over() && !r.Expired() }

func (t tenant) knownSessions() (n int) {
	t.d.ledger.each(func(r queue.SessionRecord) {
		if r.Ref.Tenant == t.Name() && counts(r) {
			n++
		}
	})
	return n
}

// withinSessions calls open if the tenant may have so many more sessions. Calls to this dispatcher
// keep room from each other. If one to another took the same room, the sessions are deleted again.
func (t tenant) withinSessions(ctx context.Context, more int, open func() ([]schema.Session, error)) ([]schema.Session, error) {
	near := t.knownSessions()+more+ledgerSlack > t.maxSessions()
	if err := t.reserveSessions(ctx, more, near); err != nil {
		return nil, err
	}
	o := &t.d.openings
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.byTenant[t.Name()] -= more
		o.ended.send()
	}()
	made, err := open()
	if err != nil || !near {
		return made, err
	}
	lasting := context.WithoutCancel(ctx)
	if _ = t.d.keeper.follow(lasting); t.knownSessions() <= t.maxSessions() {
		return made, nil
	}
	t.deleteAll(lasting, made)
	return nil, t.tooManySessions()
}

// reserveSessions waits while the answer depends on how other calls end.
func (t tenant) reserveSessions(ctx context.Context, more int, near bool) error {
	o := &t.d.openings
	for {
		ended := o.ended.next()
		if near {
			_ = t.d.keeper.follow(ctx) // The check afterwards has another try.
		}
		o.mu.Lock()
		room := t.maxSessions() - t.knownSessions() - more
		fits := room >= o.byTenant[t.Name()]
		if fits {
			o.byTenant[t.Name()] += more
		}
		o.mu.Unlock()
		switch {
		case fits:
			return nil
		case room < 0:
			return t.tooManySessions()
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t tenant) tooManySessions() error {
	refusal := schema.Errorf(schema.CodeQueueFull, "the tenant's max_sessions is %d, and counts paused sessions too; delete some", t.maxSessions())
	refusal.RetryAfter = 5 * time.Second
	return refusal
}

// openOne is open, within max_sessions.
func (t tenant) openOne(ctx context.Context, p placement) (schema.Session, error) {
	made, err := t.withinSessions(ctx, 1, func() ([]schema.Session, error) {
		info, err := t.open(ctx, p)
		return []schema.Session{info}, err
	})
	if err != nil {
		return schema.Session{}, err
	}
	return made[0], nil
}
