package queue

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// History lists the executions that are stored, as jobs or as results.
type History struct {
	store   *store
	indexes sync.Map // a stream's name to its *index
	bytes   atomic.Int64
}

// Position is a place in the list of executions. Its zero value is the start.
type Position struct {
	CreatedAt time.Time
	ID        string
}

// PositionOf returns the place that follows an execution.
func PositionOf(e schema.Execution) Position { return Position{e.CreatedAt, e.ID} }

// Compare orders by the list, which has the newest first.
func (p Position) Compare(other Position) int {
	return cmp.Or(other.CreatedAt.Compare(p.CreatedAt), cmp.Compare(other.ID, p.ID))
}

// Query asks for the first Count executions that match and come after a position.
type Query struct {
	schema.ExecutionFilter
	After Position
	Count int
}

// Matches also heeds the position.
func (q Query) Matches(e schema.Execution) bool {
	return q.ExecutionFilter.Matches(e) && (q.After.ID == "" || q.After.Compare(PositionOf(e)) < 0)
}

func (q Query) search() *search {
	s := &search{all: termsOf(q.Tenant, q.Session, q.Labels), since: max(nanoseconds(q.Since), 1), until: math.MaxInt64}
	slices.Reverse(s.all) // The tenant rules out the least.
	if !q.Until.IsZero() {
		s.until = nanoseconds(q.Until)
	}
	if q.After.ID != "" {
		s.until = min(s.until, nanoseconds(q.After.CreatedAt))
	}
	return s
}

// nanoseconds is UnixNano for a time of any year.
func nanoseconds(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

func (h *History) indexesOf(ctx context.Context, tiers []schema.Tier, kind string) (all []*index, err error) {
	for _, tier := range tiers {
		partitioning, err := Streams{h.store}.Partitioning(ctx, tier)
		if err != nil {
			return nil, err
		}
		for _, p := range partitionsOf(tier, partitioning.Count()) {
			stream := p.stream(strings.ToUpper(kind))
			x, _ := h.indexes.LoadOrStore(stream, &index{store: h.store, in: p, kind: kind, stream: stream, bytes: &h.bytes})
			all = append(all, x.(*index))
		}
	}
	return all, nil
}

// Follow reads the leaves that are new, so that the next search need not, and forgets what has expired.
func (h *History) Follow(ctx context.Context, tiers []schema.Tier) error {
	indexes, err := h.indexesOf(ctx, tiers, "results")
	for _, x := range indexes {
		err = errors.Join(err, x.follow(ctx))
	}
	return err
}

// Ended returns the executions that have a result, in no order. It may return more than were asked for.
func (h *History) Ended(ctx context.Context, tiers []schema.Tier, q Query) ([]schema.Execution, error) {
	indexes, err := h.indexesOf(ctx, tiers, "results")
	if err != nil {
		return nil, err
	}
	s := q.search()
	for _, status := range q.Statuses {
		s.oneOf = append(s.oneOf, statusTerm(status))
	}
	s.rowOf = func(msg *jetstream.RawStreamMsg) (row, error) {
		e, err := h.describe(ctx, msg)
		if e.ID == "" {
			return row{}, err
		}
		return rowOf(e), nil
	}
	s.read = func(msg *jetstream.RawStreamMsg) (schema.Execution, bool, error) {
		e, err := h.describe(ctx, msg)
		if e.ID == "" || !q.Matches(e) {
			return schema.Execution{}, e.ID == "", err
		}
		return e, false, nil
	}
	return s.run(ctx, indexes, q.Count)
}

// describe returns no id for a message that is not a readable result.
func (h *History) describe(ctx context.Context, msg *jetstream.RawStreamMsg) (schema.Execution, error) {
	ref, ok := refOf(msg.Subject)
	record, err := decodeRecord(msg.Sequence, msg.Data)
	if !ok || err != nil || record.State != Done {
		return schema.Execution{}, nil
	}
	record.stored = msg.Time
	e, err := Results{h.store}.Describe(ctx, ref, record)
	if errors.Is(err, ErrFormat) {
		err = nil
	}
	return e.Execution, err
}

// refOf takes the subject of a job or of a record, which permissions protect.
func refOf(subject string) (Ref, bool) {
	tokens, p := strings.Split(subject, "."), partitionOfSubject(subject)
	if len(tokens) < 5 {
		return Ref{}, false
	}
	ref := Ref{Tier: p.tier, Tenant: tokens[len(tokens)-2], ID: tokens[len(tokens)-1], Partition: p.number}
	named, ok := ParseID(ref.ID)
	return ref, ok && cmp.Or(named, ref.Tier) == ref.Tier && ref.Tenant != "*"
}

// Queued is Ended for the jobs that have none, but for those known to be running.
func (h *History) Queued(ctx context.Context, tiers []schema.Tier, q Query, lanes map[Lane]LaneState, running func(Ref) bool) ([]schema.Execution, error) {
	indexes, err := h.indexesOf(ctx, tiers, "jobs")
	if err != nil {
		return nil, err
	}
	unacked := func(msg *jetstream.RawStreamMsg) *Job {
		job, err := storedJob(msg, nil)
		if err != nil || job.Seq <= lanes[job.Lane].Acked {
			return nil
		}
		return job
	}
	s := q.search()
	s.rowOf = func(msg *jetstream.RawStreamMsg) (row, error) {
		if job := unacked(msg); job != nil {
			return row{created: job.Accepted.UnixNano(), terms: termsOf(job.Lane.Tenant, "", job.Labels)}, nil
		}
		return row{}, nil
	}
	s.read = func(msg *jetstream.RawStreamMsg) (none schema.Execution, gone bool, err error) {
		job := unacked(msg)
		if job == nil || running(job.Ref()) {
			return none, job == nil, nil
		}
		record, err := Results{h.store}.Record(ctx, job.Ref())
		if record.State == Done || errors.Is(err, ErrFormat) {
			return none, true, nil
		}
		if e := job.Pending(job.AboutUnread(), time.Time{}).Execution; q.Matches(e) {
			return e, false, err
		}
		return none, false, err
	}
	return s.run(ctx, indexes, q.Count)
}

// TenantOf returns whose job or result has an id that ParseID accepts, or "" if the tier has neither.
func (h *History) TenantOf(ctx context.Context, tier schema.Tier, id string) (string, error) {
	partitioning, err := Streams{h.store}.Partitioning(ctx, tier)
	if err != nil {
		return "", err
	}
	for _, home := range partitioning.Homes(id) {
		anyones := Ref{Tier: tier, Tenant: "*", ID: id, Partition: home}
		// A job is removed only after its result is stored.
		for _, place := range [][2]string{{anyones.in().jobs(), anyones.jobFilter()}, {anyones.in().results(), anyones.recordSubject()}} {
			msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) { return h.store.last(ctx, place[0], place[1]) })
			if err != nil {
				return "", err
			}
			if msg == nil {
				continue
			}
			if ref, ok := refOf(msg.Subject); ok {
				return ref.Tenant, nil
			}
		}
	}
	return "", nil
}
