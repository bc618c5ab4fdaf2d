package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/policy"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// ampleRoom is more than a tenant can store between two notices, so workers need not hear of it.
const ampleRoom = 1 << 30

// shares keeps each tenant's results and waiting jobs within its part of the store.
type shares struct {
	*holdings

	mu sync.Mutex
	// arriving holds each tenant's bytes that are on their way to the store.
	arriving map[string]int64
}

func (s *shares) expect(tenant string, bytes int64) (arriving int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arriving[tenant] += bytes
	return s.arriving[tenant]
}

// evenShare is what a tenant may hold of a crowded store.
func (d *Dispatcher) evenShare(limit int64) int64 {
	return limit / 4 * 3 / int64(max(d.policy.Load().Tenants(), 1))
}

// admitToStore is the one way into the store. It calls write if both the tenant and the fleet have room for so many bytes.
func (t tenant) admitToStore(ctx context.Context, tier schema.Tier, bytes int64, write func() error) error {
	size, who := bytes+queue.RecordOverhead, holder{t.Name(), t.d.queue.Account(tier)}
	arriving := t.d.shares.expect(t.Name(), size)
	defer t.d.shares.expect(t.Name(), -size)
	if t.checkShare(who, size, arriving) != nil {
		// Jobs may have left the queue, and results expired, since the last survey.
		account := t.d.backlog.account(t.Name())
		if _, queued := t.d.shares.of(who); queued > 0 {
			if _, err := account.count(ctx, t.d.queue.Lanes); err != nil {
				return err
			}
			t.d.shares.surveyed(account.known(), true)
		}
		if err := t.checkShare(who, size, arriving); err != nil {
			return err
		}
	}
	return t.d.space.admit(ctx, int(bytes), write)
}

func (t tenant) checkShare(who holder, size, arriving int64) error {
	results, queued := t.d.shares.of(who)
	held, share := results+queued+arriving, t.rules.MaxStoreMB<<20
	used, limit := t.d.space.extent()
	switch {
	case share > 0 && size > share:
		return schema.Errorf(schema.CodeTooLarge, "the request is larger than the max_store_mb of tenant %q, which is %d; upload large files to a session instead", t.Name(), t.rules.MaxStoreMB)
	case share > 0 && held > share:
		return overShare("tenant %q has its max_store_mb of %d in results and waiting jobs", t.Name(), t.rules.MaxStoreMB)
	case share == 0 && limit > 0 && t.d.policy.Load().Tenants() > 1 && used+arriving > limit/2 && held > t.d.evenShare(limit) && held > size:
		return overShare("the fleet's store is half full, and tenant %q has more than an even share of it, which is %d MiB", t.Name(), t.d.evenShare(limit)>>20)
	}
	return nil
}

func overShare(format string, args ...any) error {
	message := fmt.Sprintf(format, args...) + "; try again once queued jobs have run and results have expired"
	return &schema.Error{Code: schema.CodeQueueFull, RetryAfter: 5 * time.Second, Message: message}
}

// Expect leaves out the tenant's share, which results may fill for long, and so keep a repeated key from its answer.
func (t tenant) Expect(ctx context.Context, bytes int64) error {
	a, most := t.d.backlog.account(t.Name()), int64(cmp.Or(t.rules.MaxQueued, t.d.o.MaxQueued))
	if a.estimate() >= most {
		if doubt, err := a.count(ctx, t.d.queue.Lanes); err == nil && doubt == 0 && a.estimate() >= most {
			return t.d.refuse(ctx, queueFull(t.Name(), most))
		}
	}
	// The stored request may be shorter than its body.
	if used, limit := t.d.space.extent(); limit > 0 && used+bytes/2 > limit/4*3 && t.d.space.measure(ctx) == nil {
		if used, limit = t.d.space.extent(); limit > 0 && used+bytes/2 > limit/4*3 {
			return t.d.refuse(ctx, errStoreFull)
		}
	}
	return nil
}

func queueFull(tenant string, most int64) error {
	return full("tenant %q already has its max_queued of %d jobs waiting; try again when some have run", tenant, most)
}

// roomOf returns the bytes of results that a tenant's accepted work may still store.
func (d *Dispatcher) roomOf(rules *policy.Tenant, account schema.Tier) int64 {
	results, _ := d.shares.of(holder{rules.Name, account})
	room := int64(math.MaxInt64)
	if used, limit := d.space.extent(); limit > 0 {
		room = max(limit/16*13-used, d.evenShare(limit)-results)
	}
	if rules.MaxStoreMB > 0 {
		room = min(room, rules.MaxStoreMB<<20-results)
	}
	return max(room, 0)
}

func (d *Dispatcher) tellRooms() {
	for _, tier := range schema.Tiers() {
		rooms := map[string]int64{}
		for _, rules := range d.policy.Load().All() {
			if room := d.roomOf(rules, d.queue.Account(tier)); room < ampleRoom {
				rooms[rules.Name] = room
			}
		}
		for name := range d.dismissed.Range {
			rooms[name.(string)] = 0
		}
		d.queue.Workers.TellRooms(tier, rooms)
	}
}

// noteSheet hears of results as they are stored, and tells workers at once of a tenant that they leave with no room.
func (d *Dispatcher) noteSheet(sheet queue.Sheet) {
	// A tier's own account has its own limit.
	if added := d.shares.note(sheet); sheet.Account == "" {
		d.space.grew(added)
	}
	for name := range sheet.Bytes {
		if rules, err := d.policy.Load().OfStored(name); err == nil && d.roomOf(rules, sheet.Account) == 0 {
			d.tellRooms()
			return
		}
	}
}

func (d *Dispatcher) followShares(ctx context.Context) {
	if d.queue.Connected() {
		d.shares.follow(ctx, d.queue, d.served.tiers(), d.o.Storage.ResultTTL)
		d.shares.surveyed(d.backlog.surveyed(), false)
	}
}
