package queue

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// A worker's lease lies among the seats, under a name that no tenant can have.
func leaseSubject(instance string) string { return seatSubject("_worker", instance) }

// Tenure is a worker's lease on all its sessions. No session is taken from a
// worker whose lease stands, so it can serve them without asking anyone.
type Tenure struct {
	store    *store
	instance string
	renewing chan struct{}

	mu sync.Mutex
	// renewed is when the last confirmed renewal was sent.
	renewed time.Time
	term    uint64
}

// Tenure returns an instance's lease, which is not held yet.
func (s Sessions) Tenure(instance string) *Tenure {
	return &Tenure{store: s.store, instance: instance, renewing: make(chan struct{}, 1)}
}

// Leased reports whether an instance's lease stands. Read a session's record
// before asking, and write over that: an owner that comes back writes too.
func (s Sessions) Leased(ctx context.Context, tier schema.Tier, instance string) (bool, error) {
	msg, err := s.store.account(tier).last(ctx, seatsStream, leaseSubject(instance))
	return msg != nil, err
}

// Term returns a number that stays for as long as the lease is held without a
// gap, and zero while it is not held. After a gap, any session may have moved on.
func (t *Tenure) Term() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.standsLocked() {
		return 0
	}
	return t.term
}

// standsLocked reads both clocks, since the monotonic one stops in a suspended machine.
func (t *Tenure) standsLocked() bool {
	return max(time.Since(t.renewed), time.Since(t.renewed.Round(0))) < Lease-Heartbeat
}

// Hold returns the term, and first renews a lease that has lapsed.
func (t *Tenure) Hold(ctx context.Context) (uint64, error) {
	for {
		if term := t.Term(); term != 0 {
			return term, nil
		}
		select {
		case t.renewing <- struct{}{}:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		var err error
		if t.Term() == 0 {
			err = t.write(ctx)
		}
		if <-t.renewing; err != nil {
			return 0, err
		}
	}
}

// Renew extends the lease, unless that is being done.
func (t *Tenure) Renew(ctx context.Context) {
	select {
	case t.renewing <- struct{}{}:
		ctx, cancel := context.WithTimeout(ctx, 2*Heartbeat)
		defer cancel()
		_ = t.write(ctx) // Term tells.
		<-t.renewing
	default:
	}
}

func (t *Tenure) write(ctx context.Context) error {
	sent := time.Now()
	if _, err := t.store.publish(ctx, &nats.Msg{Subject: leaseSubject(t.instance)}); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.standsLocked() {
		t.term++
	}
	t.renewed = sent
	return nil
}
