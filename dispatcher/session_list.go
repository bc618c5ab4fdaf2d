package dispatcher

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) ListSessions(ctx context.Context) ([]schema.Session, error) {
	if !t.d.queue.Connected() {
		return nil, unavailable("the dispatcher cannot reach NATS; try again")
	}
	if t.sees == noWork {
		return []schema.Session{}, nil
	}
	unrecorded, err1 := t.listUnrecorded(ctx)
	recorded, err2 := t.listRecorded(ctx)
	all := append(append([]schema.Session{}, unrecorded...), recorded...)
	slices.SortFunc(all, func(a, b schema.Session) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all, t.d.refuse(ctx, cmp.Or(err1, err2))
}

func (t tenant) listRecorded(ctx context.Context) (list []schema.Session, err error) {
	tiers, err := t.d.allTiers(ctx)
	if err != nil {
		return nil, err
	}
	whose := t.Name()
	if t.sees == allWork {
		whose = "*"
	}
	for _, tier := range tiers {
		records, err := t.d.queue.Sessions.List(ctx, tier, whose)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if t.d.unsettled(record) {
				if record, err = t.d.session(ctx, record.Ref); err != nil {
					return nil, err
				}
			}
			if record.Owner != "" || record.Asleep() {
				list = append(list, record.Session())
			}
		}
	}
	return list, nil
}

// allTiers includes those that only other dispatchers have heard of so far.
func (d *Dispatcher) allTiers(ctx context.Context) ([]schema.Tier, error) {
	if err := d.served.await(ctx, d.served.ready); err != nil {
		return nil, err
	}
	_, err := d.served.recall(ctx, d.served.tiers())
	return d.served.tiers(), err
}

// listUnrecorded asks the workers that may have sessions with no record. One that has died has none.
func (t tenant) listUnrecorded(ctx context.Context) ([]schema.Session, error) {
	workers := slices.DeleteFunc(t.d.roster.fresh(ctx), func(e entry) bool {
		if e.Format >= queue.Format3 {
			return e.Unrecorded == 0
		}
		return e.Status.Sessions == 0 && time.Since(e.at) < 100*time.Millisecond
	})
	if len(workers) == 0 {
		return nil, nil
	}
	names, err := t.seen(ctx)
	if err != nil {
		return nil, err
	}
	return gather(t.d, names, func(each tenant) ([]schema.Session, error) { return each.unrecordedOn(ctx, workers) })
}

func (t tenant) unrecordedOn(ctx context.Context, workers []entry) ([]schema.Session, error) {
	lists, failures := make([][]schema.Session, len(workers)), make([]error, len(workers))
	var asking sync.WaitGroup
	for i, e := range workers {
		asking.Go(func() {
			lists[i], failures[i] = t.d.clientOf(queue.SessionRef{Tier: e.Tier, Tenant: t.Name(), Instance: e.Instance}).Sessions(ctx)
			if wire.HasCode(failures[i], schema.CodeSessionLost) {
				failures[i] = nil
			}
		})
	}
	asking.Wait()
	var list []schema.Session
	for _, info := range slices.Concat(lists...) {
		if !(queue.SessionRef{ID: info.ID}).Recorded() {
			list = append(list, t.withState(info))
		}
	}
	return list, cmp.Or(failures...)
}
