package snapshot

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// guard keeps one write's chunks from collection, and knows which chunks it may
// share. It takes a lease and then reads the sweeps, while a collector writes its
// sweep and then reads the leases, so at least one of them sees the other.
type guard struct {
	store *Store
	scope Scope

	mu    sync.Mutex
	lease *lease
	// doomed has the names that sweeps held when the lease was taken.
	doomed map[string]bool
	// vouched has the snapshots that were seen to exist under the lease.
	vouched []*known
	// lapses counts the times that the write went unguarded.
	lapses int
}

// keep takes or renews the lease, and returns how often it has lapsed.
func (g *guard) keep(ctx context.Context) (lapses int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lease != nil {
		if err := g.lease.keep(ctx); !errors.Is(err, errLapsed) {
			return g.lapses, err
		}
		g.lease.release(ctx)
		g.lease, g.vouched, g.lapses = nil, nil, g.lapses+1
	}
	l, err := g.store.takeLease(ctx, g.scope, Writers, "")
	if err != nil {
		return 0, fmt.Errorf("begin to write a snapshot: %w", err)
	}
	if g.doomed, err = g.store.doomed(ctx, g.scope); err != nil {
		l.release(ctx)
		return 0, fmt.Errorf("begin to write a snapshot: %w", err)
	}
	g.lease = l
	return g.lapses, nil
}

func (g *guard) release(ctx context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lease != nil {
		g.lease.release(ctx)
		g.lease = nil
	}
}

func (s *Store) doomed(ctx context.Context, scope Scope) (map[string]bool, error) {
	sweeps, err := s.backend.List(ctx, scope, Sweeps)
	if err != nil {
		return nil, err
	}
	doomed := map[string]bool{}
	for _, key := range sweeps {
		body, err := s.backend.Get(ctx, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		for name := range strings.SplitSeq(strings.TrimPrefix(string(body), leaseHeader), "\n") {
			doomed[name] = true
		}
	}
	return doomed, nil
}

func (g *guard) isDoomed(r ref) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.doomed) > 0 && g.doomed[r.name()]
}

// find returns the object that holds a chunk, if there is one that is safe to share.
func (g *guard) find(ctx context.Context, c Chunk) (r ref, found bool, err error) {
	if _, err := g.keep(ctx); err != nil {
		return ref{}, false, err
	}
	holder, err := g.holder(ctx, c.Sum)
	if err != nil {
		return ref{}, false, err
	}
	if holder != nil {
		r = holder.refs[c.Sum]
		return r, !holder.broken && r.Chunk == c && !g.isDoomed(r), nil
	}
	return g.stat(ctx, ref{Chunk: c})
}

func (g *guard) stat(ctx context.Context, r ref) (ref, bool, error) {
	if g.isDoomed(r) {
		return r, false, nil
	}
	info, err := g.store.backend.Stat(ctx, g.scope.key(Chunks, r.name()))
	if errors.Is(err, ErrNotFound) {
		return r, false, nil
	}
	r.Stored = uint32(info.Size)
	return r, err == nil && info.Size > 0, err
}

// holder returns a snapshot that has the chunk, and either still exists or is broken.
func (g *guard) holder(ctx context.Context, sum Sum) (*known, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, k := range g.vouched {
		if _, ok := k.refs[sum]; ok {
			return k, nil
		}
	}
	for {
		k := g.store.recent.holder(g.scope, sum)
		if k == nil || k.broken {
			return k, nil
		}
		h, err := g.store.liveHead(ctx, g.scope, k.id)
		if err == nil && h.sum == k.sum {
			g.vouched = append(g.vouched, k)
			return k, nil
		}
		if err != nil && !errors.Is(err, ErrNotFound) && !unreadable(err) {
			return nil, err
		}
		g.store.recent.forgetIf(func(other *known) bool { return other == k })
	}
}

// confirm makes sure that a snapshot's chunks are safe, given that they were after
// so many lapses. It asks about each only if the lease has lapsed since.
func (g *guard) confirm(ctx context.Context, refs []ref, checked int) (int, error) {
	for {
		lapses, err := g.keep(ctx)
		if err != nil || lapses == checked {
			return checked, err
		}
		checked = lapses
		err = each(ctx, len(refs), func(ctx context.Context, i int) error {
			if _, err := g.keep(ctx); err != nil {
				return err
			}
			_, found, err := g.stat(ctx, refs[i])
			if err == nil && !found {
				return fmt.Errorf("%w: the write stood still for over %s, and %s was collected", ErrMissing, leaseTrust, refs[i].name())
			}
			return err
		})
		if err != nil {
			return checked, err
		}
	}
}
