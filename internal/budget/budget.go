// Package budget bounds the memory that a process spends on the bodies of
// requests and results. Each call takes its bytes before it reads them.
package budget

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// DefaultBytes is the budget of a process whose operator sets none.
	DefaultBytes = 256 << 20
	// Free is what any call may hold uncounted, so that small ones never wait.
	Free = 64 << 10
	// modest is the most that a call may want and still pass larger ones that wait.
	modest = 4 << 20
	// patience is how long a request waits for room before it is refused.
	patience = time.Minute
)

// ErrSpent is the refusal of a request for which there was no room in time.
var ErrSpent = &schema.Error{
	Code: schema.CodeQueueFull, RetryAfter: time.Second,
	Message: "the fleet's memory for large requests and results is in use; try again, or ask the operator to raise --budget-mb",
}

// ErrNoRoom is wrapped by the error of a wait that its context ended.
var ErrNoRoom = errors.New("there was no room in the budget of memory")

// Budget is shared by calls. One at a time may overdraw it, so that calls which hold some
// and need more cannot all wait for each other. That is for work that is finishing. A request
// gets it only if its tenant has nothing under way, and so cannot keep it from others' results.
type Budget struct {
	size     int64
	spoolDir string

	mu        sync.Mutex
	held      int64
	tenants   map[string]int64
	overdrawn *Claim
	waiting   []*waiter
}

type waiter struct {
	claim   *Claim
	bytes   int64
	request bool
	granted chan struct{}
}

// New returns a budget of that many bytes, or with zero of DefaultBytes. Its spools put their files in spoolDir.
func New(bytes int64, spoolDir string) *Budget {
	if bytes <= 0 {
		bytes = DefaultBytes
	}
	return &Budget{size: bytes, spoolDir: spoolDir, tenants: map[string]int64{}}
}

// room returns what is left for a claim that grows to a total: of the whole, and of its
// tenant's part. No tenant can have all, and its large calls leave some to its modest ones.
func (b *Budget) room(c *Claim, total int64) (whole, own int64) {
	part := b.size / 4 * 3
	if total <= modest {
		part = b.size / 8 * 7
	}
	return b.size - b.held, part - b.tenants[c.tenant]
}

// set makes a claim hold a total, of which the budget counts all but the first Free bytes and any overdraft.
func (b *Budget) set(c *Claim, total int64) {
	counted := max(total-Free, 0)
	if b.overdrawn == c && counted > c.counted {
		counted = c.counted
	} else if b.overdrawn == c {
		b.overdrawn = nil
	}
	b.held += counted - c.counted
	if b.tenants[c.tenant] += counted - c.counted; b.tenants[c.tenant] == 0 {
		delete(b.tenants, c.tenant)
	}
	collector.note(max(total-Free, 0) - max(c.total-Free, 0))
	c.total, c.counted = total, counted
}

// serve grants what fits, first to the tenants that hold least and among those in order.
func (b *Budget) serve() {
	if c := b.overdrawn; c != nil {
		if whole, own := b.room(c, c.total); c.total-Free-c.counted <= min(whole, own) {
			b.overdrawn = nil
			b.set(c, c.total)
		}
	}
	if len(b.waiting) == 0 {
		return
	}
	line := slices.Clone(b.waiting)
	slices.SortStableFunc(line, func(x, y *waiter) int { return int(b.tenants[x.claim.tenant] - b.tenants[y.claim.tenant]) })
	allWait, tenantWaits := false, map[string]bool{}
	for _, w := range line {
		c, total := w.claim, w.claim.total+w.bytes
		whole, own := b.room(c, total)
		inTurn := total <= modest || !allWait && !tenantWaits[c.tenant]
		switch {
		case c.closed, b.overdrawn == c, inTurn && w.bytes <= min(whole, own):
		case b.overdrawn == nil && (!w.request || b.underWay(c.tenant) <= b.size/8):
			b.overdrawn = c
		default:
			allWait, tenantWaits[c.tenant] = allWait || w.bytes > whole && w.bytes <= own, true
			continue
		}
		if !c.closed {
			b.set(c, total)
		}
		b.forget(w)
		close(w.granted)
	}
}

// underWay returns what a tenant holds in calls that are not waiting for more.
func (b *Budget) underWay(tenant string) int64 {
	held := b.tenants[tenant]
	for _, w := range b.waiting {
		if w.claim.tenant == tenant {
			held -= w.claim.counted
		}
	}
	return held
}

func (b *Budget) forget(w *waiter) {
	b.waiting = slices.DeleteFunc(b.waiting, func(other *waiter) bool { return other == w })
}
