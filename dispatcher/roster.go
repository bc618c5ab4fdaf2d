package dispatcher

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// broadcast wakes all who wait for something to change.
type broadcast struct {
	mu sync.Mutex
	c  chan struct{}
}

// next returns a channel that the next send closes. Take it before looking.
func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.c == nil {
		b.c = make(chan struct{})
	}
	return b.c
}

func (b *broadcast) send() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.c != nil {
		close(b.c)
		b.c = nil
	}
}

// roster is the workers' latest reports.
type roster struct {
	queue *queue.Queue
	// silence is how long a worker may say nothing before it counts as dead.
	silence time.Duration
	// heard is sent for each report, and news for one that changes a pool.
	heard, news broadcast
	activity    activity

	mu      sync.Mutex
	entries map[entryKey]entry
	ended   map[schema.Tier]map[schema.Status]int64
	acts    map[actKey]int64
	// listening is since when this dispatcher could have heard every report.
	listening, ticked time.Time
}

type entryKey struct {
	instance string
	tier     schema.Tier
}

type actKey struct {
	tier schema.Tier
	act  string
}

type entry struct {
	queue.Report
	at time.Time
}

func newRoster(q *queue.Queue) *roster {
	r := &roster{
		queue: q, silence: queue.Lease, listening: time.Now(), ticked: time.Now(),
		entries: map[entryKey]entry{}, ended: map[schema.Tier]map[schema.Status]int64{}, acts: map[actKey]int64{},
	}
	if q.InProcess() {
		r.silence = time.Minute
	}
	return r
}

func (r *roster) add(report queue.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := entryKey{report.Instance, report.Tier}
	old, known := r.entries[key]
	if known { // The first report has all that the worker ever did.
		r.activity.add(old.Report, report)
	}
	r.entries[key] = entry{report, time.Now()}
	if r.ended[report.Tier] == nil {
		r.ended[report.Tier] = map[schema.Status]int64{}
	}
	for status, count := range report.Ended {
		r.ended[report.Tier][status] += max(0, count-old.Ended[status])
	}
	for act, count := range report.Acts {
		r.acts[actKey{report.Tier, act}] += max(0, count-old.Acts[act])
	}
	r.heard.send()
	same := func(a, b schema.Pool) bool {
		return a.Image == b.Image && a.Problem == b.Problem && a.Languages == b.Languages
	}
	alike := func(a, b schema.CataloguePool) bool { return a.Problem == b.Problem }
	if report.Leaving || !slices.EqualFunc(old.Status.Pools, report.Status.Pools, same) || !slices.EqualFunc(old.Status.Catalogue, report.Status.Catalogue, alike) {
		r.news.send()
	}
}

// tick forgets the long dead, and notes any time in which this dispatcher was
// deaf, so that its own outage is not taken for the workers'.
func (r *roster) tick(context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.deaf() {
		r.listening = time.Now()
	}
	r.ticked = time.Now()
	maps.DeleteFunc(r.entries, func(_ entryKey, e entry) bool { return time.Since(e.at) > 10*time.Minute })
}

func (r *roster) deaf() bool { return !r.queue.Connected() || time.Since(r.ticked) > 3*queue.Heartbeat }

// sure reports whether every live worker must have been heard by now.
func (r *roster) sure() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.deaf() && time.Since(r.listening) > queue.Lease
}

// live returns the reports of live workers, by name.
func (r *roster) live() []entry {
	live, _ := r.all()
	return live
}

// all also returns the last reports of workers that have lately gone.
func (r *roster) all() (live, departed []entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if r.alive(e) {
			live = append(live, e)
		} else {
			departed = append(departed, e)
		}
	}
	slices.SortFunc(live, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Status.Name, b.Status.Name), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Tier, b.Tier))
	})
	return live, departed
}

// fresh is live after asking for reports, which it gives a moment to arrive.
func (r *roster) fresh(ctx context.Context) []entry {
	asked := time.Now()
	r.queue.Workers.RequestReports()
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	for {
		heard, live := r.heard.next(), r.live()
		if len(live) > 0 && !slices.ContainsFunc(live, func(e entry) bool { return e.at.Before(asked) }) {
			return live
		}
		select {
		case <-heard:
		case <-ctx.Done():
			return live
		}
	}
}

// gone reports whether an instance is known to be dead. Only the tier's own
// reports count, since another tier's workers could forge theirs.
func (r *roster) gone(instance string, tier schema.Tier) bool {
	sure := r.sure()
	r.mu.Lock()
	defer r.mu.Unlock()
	if e, ok := r.entries[entryKey{instance, tier}]; ok && (e.Leaving || time.Since(e.at) < r.silence) {
		return e.Leaving
	}
	return sure
}

// present reports whether an instance has been heard so lately that a call should reach it.
func (r *roster) present(instance string, tier schema.Tier) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	e, ok := r.entries[entryKey{instance, tier}]
	return ok && !e.Leaving && !e.overdue()
}

func (e entry) overdue() bool { return time.Since(e.at) > 2*queue.Heartbeat }

// totals returns how many results workers have stored.
func (r *roster) totals(tier schema.Tier) map[schema.Status]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.ended[tier])
}

// count adds a result that this dispatcher stored.
func (r *roster) count(tier schema.Tier, status schema.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended[tier] == nil {
		r.ended[tier] = map[schema.Status]int64{}
	}
	r.ended[tier][status]++
	r.activity.count(status)
}

// actTotals returns how often each act was done to sessions.
func (r *roster) actTotals() map[actKey]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.acts)
}

// act accounts for something that this dispatcher did, in the audit log and the metrics.
func (d *Dispatcher) act(act telemetry.Act, tenant string, tier schema.Tier, fields ...any) {
	act.Write(d.o.Audit, tenant, tier, fields...)
	d.roster.mu.Lock()
	defer d.roster.mu.Unlock()
	d.roster.acts[actKey{tier, string(act)}]++
}
