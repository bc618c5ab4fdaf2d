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
	// An id alone would let a worker's word replace what another tier says.
	refOf := func(e schema.Execution) queue.Ref { return queue.Ref{Tier: e.Tier, Tenant: e.Tenant, ID: e.ID} }
	unended := map[queue.Ref]schema.Execution{}
	for _, e := range d.started(ctx, q.Tenant, "") {
		unended[refOf(e.Execution)] = e.Execution
	}
	started := func(ref queue.Ref) bool {
		_, has := unended[queue.Ref{Tier: ref.Tier, Tenant: ref.Tenant, ID: ref.ID}]
		return has
	}
	var queued, ended []schema.Execution
	if q.Session == "" && wants(func(s schema.Status) bool { return s == schema.StatusQueued }) {
		if queued, err = d.queued(ctx, tiers, q, started); err != nil {
			return nil, err
		}
	}
	if wants(schema.Status.Final) {
		if ended, err = d.queue.History.Ended(ctx, tiers, q); err != nil {
			return nil, err
		}
	}
	for _, e := range queued {
		unended[refOf(e)] = e
	}
	for _, e := range ended {
		delete(unended, refOf(e))
	}
	all := slices.DeleteFunc(slices.AppendSeq(ended, maps.Values(unended)), func(e schema.Execution) bool { return !q.Matches(e) })
	slices.SortFunc(all, func(a, b schema.Execution) int { return queue.PositionOf(a).Compare(queue.PositionOf(b)) })
	return all, nil
}

func (d *Dispatcher) queued(ctx context.Context, tiers []schema.Tier, q queue.Query, started func(queue.Ref) bool) ([]schema.Execution, error) {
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
		return slices.DeleteFunc(list, func(e schema.ExecutionDetails) bool {
			return !credible(e.Execution, c.Ref.Tier) || e.ID != cmp.Or(id, e.ID) || e.Tenant != cmp.Or(tenant, e.Tenant)
		}), err
	})
}

// credible reports whether a tier's worker may say so. It speaks for that tier only, its names
// go into subjects, and a time with an odd offset would fail the whole answer.
func credible(e schema.Execution, from schema.Tier) bool {
	for _, at := range []time.Time{e.CreatedAt, e.StartedAt, e.EndedAt} {
		if _, offset := at.Zone(); offset != 0 {
			return false
		}
	}
	named, ok := queue.ParseID(e.ID)
	return ok && e.Tier == from && cmp.Or(named, from) == from && validOwner(e.Tenant)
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
			for _, started := range t.d.started(ctx, t.Name(), id) {
				if started.Tier == e.ref.Tier {
					return started, nil
				}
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
