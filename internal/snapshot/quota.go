package snapshot

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// meterLife is how long a measure of a scope serves to admit chunks.
const meterLife = 5 * time.Second

// Usage is what a scope's snapshots take. Garbage is left out, so deleting a
// snapshot makes room at once.
type Usage struct {
	Snapshots int
	// Bytes counts manifests and compressed chunks, each chunk once.
	Bytes int64
}

// tally adds up snapshots.
type tally struct {
	Usage
	objects map[object]bool
}

func (t *tally) add(s *Snapshot) {
	t.Snapshots, t.Bytes = t.Snapshots+1, t.Bytes+s.head.size
	for r := range s.refs() {
		if !t.objects[r.id()] {
			t.objects[r.id()], t.Bytes = true, t.Bytes+int64(r.Stored)
		}
	}
}

// Usage measures a scope by reading each of its snapshots' manifests.
func (s *Store) Usage(ctx context.Context, scope Scope) (Usage, error) {
	t, err := s.tally(ctx, scope)
	return t.Usage, err
}

func (s *Store) tally(ctx context.Context, scope Scope) (tally, error) {
	t := tally{objects: map[object]bool{}}
	_, err := s.walk(ctx, scope, t.add)
	return t, err
}

// QuotaOn returns how much of a tenant's quota its other tiers leave for one
// scope. It is for a dispatcher, since a worker sees only its own tier.
func (s *Store) QuotaOn(ctx context.Context, scope Scope, quota int64) (int64, error) {
	if quota <= 0 {
		return 0, nil
	}
	for _, tier := range schema.Tiers() {
		if tier != scope.Tier {
			usage, err := s.RecentUsage(ctx, Scope{scope.Tenant, tier})
			if err != nil {
				return 0, err
			}
			quota -= usage.Bytes
		}
	}
	return max(quota, 1), nil // Zero would mean no quota.
}

// measure is a scope's Usage when it had certain snapshots.
type measure struct {
	Usage
	ids []string
	at  time.Time
}

// RecentUsage costs one listing while a scope keeps its snapshots. One that has
// many is measured only once in a meterLife, however they change.
func (s *Store) RecentUsage(ctx context.Context, scope Scope) (Usage, error) {
	const many = 64
	ids, err := s.ids(ctx, scope)
	if err != nil || len(ids) == 0 {
		return Usage{}, err
	}
	slices.Sort(ids)
	if found, ok := s.measures.Load(scope); ok {
		last := found.(measure)
		// Snapshots expire unlisted, so even the same ones are measured again in time.
		if age := time.Since(last.at); age < leaseTerm && slices.Equal(ids, last.ids) || age < meterLife && min(len(ids), len(last.ids)) > many {
			return last.Usage, nil
		}
	}
	usage, err := s.Usage(ctx, scope)
	if err == nil {
		s.measures.Store(scope, measure{usage, ids, time.Now()})
	}
	return usage, err
}

// SetQuota makes the write fail with ErrQuota rather than take the scope's Usage
// past so many bytes. Zero means no quota. Call it before writing anything.
func (w *Writer) SetQuota(bytes int64) { w.quota = bytes }

// meters has a meter for each scope that was written under a quota.
type meters struct{ byScope sync.Map }

// meter is a recent measure of a scope, and what this Store's writers are adding.
type meter struct {
	mu sync.Mutex
	tally
	measured time.Time
	adding   map[*Writer]*addition
}

type addition struct {
	bytes int64
	last  time.Time
}

func (m *meters) of(scope Scope) *meter {
	found, ok := m.byScope.Load(scope)
	if !ok {
		found, _ = m.byScope.LoadOrStore(scope, &meter{adding: map[*Writer]*addition{}})
	}
	return found.(*meter)
}

// charge counts an object against the quota. It refuses only on a fresh measure.
func (w *Writer) charge(ctx context.Context, o object, size int64) error {
	if w.quota <= 0 {
		return nil
	}
	m := w.store.meters.of(w.scope)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := w.check(nil); err != nil {
		return err
	}
	if m.adding[w] == nil {
		m.adding[w] = &addition{}
	}
	mine := m.adding[w]
	mine.last = time.Now()
	fits := func() bool { return m.objects[o] || m.total()+size <= w.quota }
	if time.Since(m.measured) > meterLife || !fits() {
		t, err := w.store.tally(ctx, w.scope)
		if err != nil {
			return fmt.Errorf("measure the tenant's snapshots: %w", err)
		}
		m.tally, m.measured = t, time.Now()
	}
	if !fits() {
		delete(m.adding, w)
		return w.check(fmt.Errorf("%w: they take %d of the %d bytes allowed, and the new one does not fit; delete some", ErrQuota, m.Bytes, w.quota))
	}
	if !m.objects[o] {
		mine.bytes += size
	}
	return nil
}

// total leaves out writers that failed or were dropped.
func (m *meter) total() int64 {
	total := m.Bytes
	for w, a := range m.adding {
		if w.ctx.Err() == nil && time.Since(a.last) < leaseTerm {
			total += a.bytes
		}
	}
	return total
}

// settle ends a writer's charges, and counts its snapshot if it made one.
func (m *meters) settle(w *Writer, made *Snapshot) {
	found, ok := m.byScope.Load(w.scope)
	if !ok {
		return
	}
	meter := found.(*meter)
	meter.mu.Lock()
	defer meter.mu.Unlock()
	delete(meter.adding, w)
	if made != nil && meter.objects != nil {
		meter.add(made)
	}
}
