package dispatcher

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// defaultUsageDays includes today.
const defaultUsageDays = 30

// bills is the latest that this dispatcher has read of each bill.
type bills struct {
	// following guards the next two.
	following  sync.Mutex
	connection uint64
	marks      map[schema.Tier]uint64

	mu     sync.Mutex
	byName map[billName]queue.Bill
}

// billName has the tier, so that no worker can replace another tier's bill.
type billName struct {
	tier schema.Tier
	name string
}

func (b *bills) note(tier schema.Tier, bills ...queue.Bill) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bill := range bills {
		if name := (billName{tier, bill.Name}); bill.Version > b.byName[name].Version && time.Until(bill.Day) < queue.Day {
			maps.DeleteFunc(bill.Tenants, func(_ string, used schema.Consumption) bool { return !possible(used) })
			b.byName[name] = bill
		}
	}
}

// possible is false for figures that would take from other bills', or make their sum overflow.
func possible(used schema.Consumption) bool {
	const mostExecutions, most = 1e10, 1e18 // far more than a process does in a day
	return used.Executions >= 0 && used.Executions <= mostExecutions &&
		min(used.CPUMS, used.MemoryMBMS, used.SessionMS) >= 0 && max(used.CPUMS, used.MemoryMBMS, used.SessionMS) <= most
}

func (b *bills) follow(ctx context.Context, q *queue.Queue, tiers []schema.Tier) (err error) {
	b.following.Lock()
	defer b.following.Unlock()
	if now := q.Connections(); now != b.connection {
		b.connection, b.marks = now, map[schema.Tier]uint64{}
	}
	for _, tier := range tiers {
		if b.marks[tier], err = q.Sessions.Bills(ctx, tier, b.marks[tier], func(bill queue.Bill) { b.note(tier, bill) }); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.byName, func(_ billName, bill queue.Bill) bool { return time.Since(bill.Day) > queue.BillsKept })
	return nil
}

func (b *bills) sum(since, until time.Time) map[string]schema.Consumption {
	b.mu.Lock()
	defer b.mu.Unlock()
	sums := map[string]schema.Consumption{}
	for _, bill := range b.byName {
		if !bill.Day.Before(since) && bill.Day.Before(until) {
			for tenant, used := range bill.Tenants {
				sums[tenant] = sums[tenant].Plus(used)
			}
		}
	}
	return sums
}

func (b *bills) tenants() map[string]bool {
	names := map[string]bool{}
	for name := range b.sum(time.Time{}, time.Now().Add(queue.Day)) {
		names[name] = true
	}
	return names
}

// catchUpOnBills also gets what workers and this dispatcher have yet to write.
func (d *Dispatcher) catchUpOnBills(ctx context.Context, tiers []schema.Tier) error {
	askWorkers(ctx, d, "", func(ctx context.Context, c relay.Client) ([]queue.Bill, error) {
		current, err := c.Bills(ctx)
		d.bills.note(c.Ref.Tier, current...)
		return nil, err
	})
	for tier, tally := range d.tallies {
		d.bills.note(tier, tally.Bills.Current()...)
	}
	return d.bills.follow(ctx, d.queue, tiers)
}

func (t tenant) UsageReport(ctx context.Context, filter schema.UsageFilter) (schema.UsageReport, error) {
	return serve(ctx, t, "usage", func(ctx context.Context) (schema.UsageReport, error) {
		until := cmp.Or(filter.Until, time.Now())
		if filter.Since.After(until) {
			return schema.UsageReport{}, wire.Invalid("since", "since is after until, which is now if it is left out")
		}
		report := schema.UsageReport{Until: dayOf(until.Add(queue.Day - 1)), Tenants: []schema.TenantUsage{}}
		report.Since = dayOf(cmp.Or(filter.Since, report.Until.Add(-defaultUsageDays*queue.Day)))
		tiers, err := t.d.allTiers(ctx)
		if err == nil {
			err = cmp.Or(t.d.catchUpOnBills(ctx, tiers), t.d.keeper.follow(ctx), t.d.catalogue.catchUp(ctx))
		}
		if err != nil {
			return report, err
		}
		names, err1 := t.seen(ctx)
		held, err2 := t.d.workInHand(ctx)
		if err := cmp.Or(err1, err2); err != nil {
			return report, err
		}
		used := t.d.bills.sum(report.Since, report.Until)
		rows, err := gather(t.d, names, func(each tenant) ([]schema.TenantUsage, error) {
			row := held[each.Name()]
			row.Consumption = used[each.Name()]
			err := each.addStored(ctx, tiers, &row)
			// One that nobody named is shown only if it is a tenant of the policy, or has used something.
			if row == (schema.TenantUsage{}) && (each.rules.Removed || each.Name() == imagestore.Fleet && t.sees == allWork) {
				return nil, err
			}
			if row.Tenant = each.Name(); !each.rules.Removed {
				row.Rules = new(each.describeRules())
			}
			return []schema.TenantUsage{row}, err
		})
		report.Tenants = append(report.Tenants, rows...)
		slices.SortFunc(report.Tenants, func(a, b schema.TenantUsage) int { return cmp.Compare(a.Tenant, b.Tenant) })
		return report, err
	})
}

// dayOf returns the start of a time's day, or of the nearest that RFC 3339 can write.
func dayOf(t time.Time) time.Time {
	switch day := t.Truncate(queue.Day).UTC(); {
	case day.Year() < 1:
		return time.Time{}
	case day.Year() > 9999:
		return time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	default:
		return day
	}
}

// workInHand counts each tenant's jobs and sessions.
func (d *Dispatcher) workInHand(ctx context.Context) (map[string]schema.TenantUsage, error) {
	rows := map[string]schema.TenantUsage{}
	change := func(tenant string, edit func(*schema.TenantUsage)) {
		row := rows[tenant]
		edit(&row)
		rows[tenant] = row
	}
	started := d.started(ctx, "", "")
	lanes, err := d.lanes(ctx)
	// Each tier is counted apart, since a worker speaks for no other.
	type place struct {
		tenant string
		tier   schema.Tier
	}
	queued := map[place]int64{}
	for _, lane := range lanes {
		queued[place{lane.Tenant, lane.Tier}] += lane.Waiting + lane.Held
	}
	for _, e := range started {
		if (queue.Ref{ID: e.ID}).Cell() {
			continue
		}
		if queued[place{e.Tenant, e.Tier}]--; e.Status == schema.StatusRunning {
			change(e.Tenant, func(row *schema.TenantUsage) { row.Running++ })
		}
	}
	for at, jobs := range queued {
		change(at.tenant, func(row *schema.TenantUsage) { row.Queued += max(jobs, 0) })
	}
	d.ledger.each(func(r queue.SessionRecord) {
		if counts(r) {
			change(r.Ref.Tenant, func(row *schema.TenantUsage) {
				if row.Sessions++; r.Asleep() {
					row.PausedSessions++
				}
			})
		}
	})
	return rows, err
}

func (t tenant) addStored(ctx context.Context, tiers []schema.Tier, row *schema.TenantUsage) error {
	accounts := map[schema.Tier]bool{}
	for _, tier := range tiers {
		accounts[t.d.queue.Account(tier)] = true
		usage, err := t.d.snapshots.RecentUsage(ctx, t.scope(tier))
		if err != nil {
			return err
		}
		row.SnapshotBytes += usage.Bytes
	}
	for account := range accounts {
		results, queued := t.d.shares.of(holder{t.Name(), account})
		row.ResultBytes += results + queued
	}
	row.StoredBytes, row.Images = row.ResultBytes+row.SnapshotBytes, t.d.catalogue.count(t.owner())
	return nil
}

func (t tenant) Caller() schema.Caller {
	return schema.Caller{
		Name: cmp.Or(t.rules.OperatorName, t.Name()), Tenant: t.Name(), Operator: t.rules.FleetWide, Keyless: t.d.policy.Load().Keyless(),
		DefaultTier: t.rules.TierOr(t.d.served.defaultTier()), Rules: t.describeRules(),
	}
}

func (t tenant) describeRules() schema.Rules {
	r := t.rules
	return schema.Rules{
		MaxRunning: r.MaxRunning, MaxQueued: cmp.Or(r.MaxQueued, t.d.o.MaxQueued), MaxSessions: t.maxSessions(), MaxSessionLifetimeMS: r.MaxSessionLifetimeMS,
		MaxStoreMB: r.MaxStoreMB, MaxImages: t.maxImages(), MinimumTier: r.MinimumTier, DefaultTier: r.DefaultTier, Images: r.Images, Networks: r.Networks,
		AllowRoot: r.AllowRoot, AllowBuilds: r.AllowBuilds, AllowPublicPorts: r.AllowPublicPorts, MaxLimits: r.MaxLimits, DefaultLimits: r.DefaultLimits,
	}
}
