package snapshot

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// Collected says what one collection did.
type Collected struct {
	// Expired and Chunks count the snapshots and chunks that it deleted.
	Expired, Chunks int
	// Left counts the objects that it saw and did not delete, in use or not.
	Left int
}

// garbage remembers since when each chunk has been seen unused.
type garbage struct {
	mu    sync.Mutex
	since map[Scope]map[string]time.Time
}

// ripe takes all of a scope's unused chunks, and returns those that have been so for grace.
func (g *garbage) ripe(scope Scope, unused []string, grace time.Duration) (ripe []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	since, now := map[string]time.Time{}, time.Now()
	for _, name := range unused {
		first, seen := g.since[scope][name]
		if !seen {
			first = now
		}
		if since[name] = first; now.Sub(first) >= grace {
			ripe = append(ripe, name)
		}
	}
	if g.since == nil {
		g.since = map[Scope]map[string]time.Time{}
	}
	g.since[scope] = since
	return ripe
}

// Collect deletes a tier's expired snapshots, and the chunks that this Store's
// calls have found unused for at least grace. So call it now and then; with no
// grace, one call does it all.
//
// Any number of writers and collectors may run at once, whatever the grace. The
// grace is the time that a reader has to finish with a snapshot that was deleted,
// and the longest that Collect waits for a scope's writes in progress before it
// leaves that scope for the next call. A failure in one scope does not stop the others.
func (s *Store) Collect(ctx context.Context, tier schema.Tier, grace time.Duration) (Collected, error) {
	keys, err := s.backend.List(ctx, Scope{Tier: tier}, "")
	if err != nil {
		return Collected{}, fmt.Errorf("list the snapshot store: %w", err)
	}
	var scopes []Scope
	byScope := map[Scope][]Key{}
	for _, key := range keys {
		if byScope[key.Scope] == nil && key.check() == nil {
			scopes = append(scopes, key.Scope)
		}
		byScope[key.Scope] = append(byScope[key.Scope], key)
	}
	done, failures := make([]Collected, len(scopes)), make([]error, len(scopes))
	err = each(ctx, len(scopes), func(ctx context.Context, i int) error {
		if err := s.collectScope(ctx, scopes[i], byScope[scopes[i]], grace, &done[i]); err != nil {
			failures[i] = fmt.Errorf("collect the snapshots of tenant %q: %w", scopes[i].Tenant, err)
		}
		return nil
	})
	var total Collected
	for _, d := range done {
		total = Collected{total.Expired + d.Expired, total.Chunks + d.Chunks, total.Left + d.Left}
	}
	return total, errors.Join(append(failures, err)...)
}

func (s *Store) collectScope(ctx context.Context, scope Scope, keys []Key, grace time.Duration, done *Collected) error {
	var chunks []string
	var mu sync.Mutex
	done.Left = len(keys)
	err := each(ctx, len(keys), func(ctx context.Context, i int) error {
		stays, err := s.expire(ctx, keys[i])
		mu.Lock()
		defer mu.Unlock()
		if keys[i].Kind == Chunks {
			chunks = append(chunks, keys[i].Name)
		} else if !stays && err == nil {
			done.Left--
			if keys[i].Kind == Manifests {
				done.Expired++
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	unused, err := s.unused(ctx, scope, chunks)
	if err != nil {
		return err
	}
	of := sweepOf{scope, Chunks, func(ctx context.Context, chunks []string) ([]string, error) { return s.unused(ctx, scope, chunks) }}
	done.Chunks, err = s.sweep(ctx, of, s.garbage.ripe(scope, unused, grace), grace)
	done.Left -= done.Chunks
	return err
}

// expire deletes a manifest or a lease whose time is over.
func (s *Store) expire(ctx context.Context, key Key) (stays bool, err error) {
	switch {
	case key.Kind == Manifests && plain(key.Name):
		h, err := s.readHead(ctx, key.Scope, key.Name)
		if err == nil && h.expired() {
			return false, s.Delete(ctx, key.Scope, key.Name)
		}
		if errors.Is(err, ErrNotFound) {
			return s.held(ctx, key) // It was just deleted, or only a piece of it was written.
		}
		if unreadable(err) {
			err = nil
		}
		return true, err
	case key.Kind == Manifests, key.Kind == Writers, key.Kind == Sweeps:
		// A manifest with such a name is what an interrupted Put left.
		return s.held(ctx, key)
	}
	return true, nil
}

// unused returns those of the chunks that no snapshot needs. It fails if some
// snapshot cannot be read, since that one might need any of them.
func (s *Store) unused(ctx context.Context, scope Scope, chunks []string) ([]string, error) {
	used := map[string]bool{}
	skipped, err := s.walk(ctx, scope, func(snap *Snapshot) {
		for r := range snap.refs() {
			used[r.name()] = true
		}
	})
	if err != nil {
		return nil, err
	}
	if skipped != nil {
		return nil, fmt.Errorf("no chunk is collected until each snapshot can be read or is deleted: %w", skipped)
	}
	var unused []string
	for _, name := range chunks {
		if !used[name] {
			unused = append(unused, name)
		}
	}
	return unused, nil
}
