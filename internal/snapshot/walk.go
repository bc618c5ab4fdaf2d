package snapshot

import (
	"context"
	"errors"
	"sync"
)

// walk visits a scope's snapshots, one at a time. It returns apart the errors of
// those that cannot be read.
func (s *Store) walk(ctx context.Context, scope Scope, visit func(*Snapshot)) (skipped, err error) {
	ids, err := s.ids(ctx, scope)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = each(ctx, len(ids), func(ctx context.Context, i int) error {
		snap, err := s.loadIfThere(ctx, scope, ids[i])
		mu.Lock()
		defer mu.Unlock()
		if unreadable(err) {
			skipped, err = errors.Join(skipped, err), nil
		} else if snap != nil {
			visit(snap)
		}
		return err
	})
	return skipped, err
}

// loadIfThere returns nil for a snapshot that is gone, even if it went during the call.
func (s *Store) loadIfThere(ctx context.Context, scope Scope, id string) (*Snapshot, error) {
	h, err := s.liveHead(ctx, scope, id)
	for err == nil {
		snap, failure := s.load(ctx, h)
		if !errors.Is(failure, ErrMissing) {
			return snap, failure
		}
		before := h.sum
		if h, err = s.liveHead(ctx, scope, id); err == nil && h.sum == before {
			return nil, failure
		}
	}
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return nil, err
}
