package dispatcher

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// indexEvery is how often the index of results catches up unasked.
const indexEvery = 10 * time.Second

func (d *Dispatcher) followHistory(ctx context.Context) {
	if d.queue.Connected() {
		_ = d.queue.History.Follow(ctx, d.served.tiers()) // A list catches up by itself.
	}
}

func (t tenant) ListExecutions(ctx context.Context, filter schema.ExecutionFilter) (schema.ExecutionPage, error) {
	return serve(ctx, t, "list_executions", func(ctx context.Context) (schema.ExecutionPage, error) {
		page, limit := schema.ExecutionPage{Executions: []schema.Execution{}}, cmp.Or(filter.Limit, schema.DefaultPageSize)
		after, err := parseCursor(filter.Cursor)
		if err = cmp.Or(filter.Validate(), err); err != nil || t.sees == noWork {
			return page, err
		}
		if filter.Tenant = t.Name(); t.sees == allWork {
			filter.Tenant = ""
		}
		found, err := t.d.executions(ctx, queue.Query{ExecutionFilter: filter, After: after, Count: limit + 1})
		if page.Executions = append(page.Executions, found[:min(limit, len(found))]...); len(found) > limit {
			page.Next = cursorAfter(found[limit-1])
		}
		return page, err
	})
}

// executions looks in each place before the one that an execution goes to next, so it misses none that moves meanwhile.
func (d *Dispatcher) executions(ctx context.Context, q queue.Query) ([]schema.Execution, error) {
	tiers, err := d.allTiers(ctx)
	if err != nil {
		return nil, err
	}
	wants := func(is func(schema.Status) bool) bool {
		return len(q.Statuses) == 0 || slices.ContainsFunc(q.Statuses, is)
	}
	byID := map[string]schema.Execution{}
	for _, e := range d.started(ctx, q.Tenant, "") {
		byID[e.ID] = e.Execution
	}
	var queued, ended []schema.Execution
	if q.Session == "" && wants(func(s schema.Status) bool { return s == schema.StatusQueued }) {
		if queued, err = d.queued(ctx, tiers, q, func(id string) bool { _, started := byID[id]; return started }); err != nil {
			return nil, err
		}
	}
	if wants(schema.Status.Final) {
		if ended, err = d.queue.History.Ended(ctx, tiers, q); err != nil {
			return nil, err
		}
	}
	for _, e := range slices.Concat(queued, ended) {
		byID[e.ID] = e
	}
	maps.DeleteFunc(byID, func(_ string, e schema.Execution) bool { return !q.Matches(e) })
	return slices.SortedFunc(maps.Values(byID), func(a, b schema.Execution) int { return queue.PositionOf(a).Compare(queue.PositionOf(b)) }), nil
}

func (d *Dispatcher) queued(ctx context.Context, tiers []schema.Tier, q queue.Query, started func(id string) bool) ([]schema.Execution, error) {
	states, err := d.lanes(ctx)
	if err != nil {
		return nil, err
	}
	lanes := map[queue.Lane]queue.LaneState{}
	for _, state := range states {
		lanes[state.Lane] = state
	}
	return d.queue.History.Queued(ctx, tiers, q, lanes, started)
}

// started is relay.Worker's, of all workers.
func (d *Dispatcher) started(ctx context.Context, tenant, id string) []schema.ExecutionDetails {
	return askWorkers(ctx, d, tenant, func(ctx context.Context, c relay.Client) ([]schema.ExecutionDetails, error) {
		list, err := c.Started(ctx, id)
		// A worker speaks for its own tier only, and its names go into subjects.
		return slices.DeleteFunc(list, func(e schema.ExecutionDetails) bool {
			tier, ok := queue.ParseID(e.ID)
			return !ok || cmp.Or(tier, e.Tier) != c.Ref.Tier || e.Tier != c.Ref.Tier || e.ID != cmp.Or(id, e.ID) ||
				e.Tenant != cmp.Or(tenant, e.Tenant) || e.Tenant != imagestore.Fleet && !config.ValidName(e.Tenant)
		}), err
	})
}

// askWorkers joins the answers of each worker's tiers. It does without one that is silent, or of an earlier release.
func askWorkers[T any](ctx context.Context, d *Dispatcher, tenant string, ask func(context.Context, relay.Client) ([]T, error)) []T {
	workers := d.workersNow(ctx)
	ctx, cancel := context.WithTimeout(ctx, 2*askWait)
	defer cancel()
	answers := make([][]T, len(workers))
	var asking sync.WaitGroup
	for i, e := range workers {
		asking.Go(func() {
			answers[i], _ = ask(ctx, d.clientOf(queue.SessionRef{Tier: e.Tier, Tenant: tenant, Instance: e.Instance}))
		})
	}
	asking.Wait()
	return slices.Concat(answers...)
}

// workersNow asks for reports only if it may not have heard them all.
func (d *Dispatcher) workersNow(ctx context.Context) []entry {
	if d.roster.sure() {
		return d.roster.live()
	}
	return d.roster.fresh(ctx)
}

func (t tenant) ExecutionDetails(ctx context.Context, id string) (schema.ExecutionDetails, error) {
	return serve(ctx, t, "execution_details", func(ctx context.Context) (none schema.ExecutionDetails, _ error) {
		e, err := t.find(ctx, id)
		if err == nil && !e.done() {
			if started := t.d.started(ctx, t.Name(), id); len(started) > 0 {
				return started[0], nil
			}
			e.record, err = t.d.queue.Results.Record(ctx, e.ref)
		}
		switch {
		case err != nil:
			return none, err
		case e.done():
			details, err := t.d.queue.Results.Describe(ctx, e.ref, e.record)
			if errors.Is(err, queue.ErrGone) {
				err = notFound(id)
			}
			return details, err
		case e.job == nil:
			return none, notFound(id)
		}
		return e.job.Pending(e.job.AboutUnread(), time.Time{}), nil
	})
}

// A cursor names the last execution of its page, and so holds nothing that its caller has not seen.
func cursorAfter(e schema.Execution) string {
	return base64.RawURLEncoding.EncodeToString([]byte(wire.FormatTime(e.CreatedAt) + " " + e.ID))
}

func parseCursor(cursor string) (queue.Position, error) {
	if cursor == "" {
		return queue.Position{}, nil
	}
	text, err1 := base64.RawURLEncoding.DecodeString(cursor)
	created, id, _ := strings.Cut(string(text), " ")
	at, err2 := time.Parse(time.RFC3339Nano, created)
	if _, ok := queue.ParseID(id); !ok || err1 != nil || err2 != nil {
		return queue.Position{}, wire.Invalid("cursor", "cursor is %.50q; send the next of the page before, as it is", cursor)
	}
	return queue.Position{CreatedAt: at, ID: id}, nil
}
