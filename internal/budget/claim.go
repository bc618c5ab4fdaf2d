package budget

import (
	"context"
	"fmt"
)

// Claim is what one call holds. A nil one has no bound.
type Claim struct {
	budget *Budget
	// The budget's lock guards the rest.
	tenant         string
	total, counted int64
	// kept is what Empty leaves.
	kept            int64
	patient, closed bool
}

type claimKey struct{}

// Open returns a new claim, and a context from which Of gets it.
func (b *Budget) Open(ctx context.Context, tenant string) (context.Context, *Claim) {
	c := &Claim{budget: b, tenant: tenant}
	return context.WithValue(ctx, claimKey{}, c), c
}

// Of returns the claim of a call, or nil.
func Of(ctx context.Context) *Claim {
	c, _ := ctx.Value(claimKey{}).(*Claim)
	return c
}

// For names the call's tenant, once that is known.
func (c *Claim) For(tenant string) {
	c.change(func(b *Budget) {
		if b.tenants[c.tenant] -= c.counted; b.tenants[c.tenant] == 0 {
			delete(b.tenants, c.tenant)
		}
		if c.tenant = tenant; c.counted > 0 {
			b.tenants[tenant] += c.counted
		}
	})
}

// Take waits for that many more bytes of a result, for as long as ctx lasts.
func (c *Claim) Take(ctx context.Context, bytes int64) error { return c.wait(ctx, bytes, false) }

// Await is Take for a request.
func (c *Claim) Await(ctx context.Context, bytes int64) error { return c.wait(ctx, bytes, true) }

func (c *Claim) wait(ctx context.Context, bytes int64, request bool) error {
	w := &waiter{claim: c, bytes: bytes, request: request, granted: make(chan struct{})}
	var queued bool
	c.change(func(b *Budget) {
		if queued = c.total+bytes > Free; queued {
			b.waiting = append(b.waiting, w)
		} else {
			b.set(c, c.total+bytes)
		}
	})
	if !queued {
		return nil
	}
	select {
	case <-w.granted:
	case <-ctx.Done():
		c.change(func(b *Budget) { b.forget(w) })
	}
	select {
	case <-w.granted:
		collector.prepare(bytes)
		return nil
	default:
		return fmt.Errorf("%w: %w", ErrNoRoom, ctx.Err())
	}
}

// Ask is Await for a request that has yet to be accepted. It gives up with ErrSpent.
func (c *Claim) Ask(ctx context.Context, bytes int64) error {
	if bytes <= Free && c.Try(bytes) {
		return nil
	}
	var patient bool
	if c.change(func(*Budget) { patient = c.patient }); patient {
		return c.Await(ctx, bytes)
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if c.Await(waiting, bytes) == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return ErrSpent
}

// BePatient makes Ask the same as Await, for a caller that cannot try again.
func (c *Claim) BePatient() { c.change(func(*Budget) { c.patient = true }) }

// Try takes the bytes only if they are there now. It never overdraws.
func (c *Claim) Try(bytes int64) bool {
	fits := true
	c.change(func(b *Budget) {
		total := c.total + bytes
		if whole, own := b.room(c, total); total <= Free || bytes <= min(whole, own) {
			b.set(c, total)
		} else {
			fits = false
		}
	})
	return fits
}

// Give returns bytes that the call no longer refers to.
func (c *Claim) Give(bytes int64) { c.change(func(b *Budget) { b.set(c, max(c.total-bytes, 0)) }) }

// Empty returns all of them but those that are kept. The call may take more.
func (c *Claim) Empty() { c.change(func(b *Budget) { b.set(c, min(c.kept, c.total)) }) }

// Keep says that the call will refer to what it now holds until it ends.
func (c *Claim) Keep() { c.change(func(*Budget) { c.kept = c.total }) }

// Close returns everything. What is taken afterwards does not count.
func (c *Claim) Close() {
	c.change(func(b *Budget) {
		b.set(c, 0)
		c.closed = true
	})
}

// Sibling opens another claim of the same tenant, for memory that comes and goes by itself.
// It may only Try, or it could wait for this one.
func (c *Claim) Sibling() (sibling *Claim) {
	c.change(func(b *Budget) { sibling = &Claim{budget: b, tenant: c.tenant} })
	return sibling
}

func (c *Claim) change(act func(*Budget)) {
	if c == nil {
		return
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	if !c.closed {
		act(c.budget)
		c.budget.serve()
	}
}
