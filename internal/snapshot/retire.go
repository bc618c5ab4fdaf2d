package snapshot

import (
	"context"
	"slices"
	"time"
)

// Retire deletes snapshots that something outside the store may come to need at any
// moment. It waits for each Protect in progress, for wait at most, and keeps later ones
// off the snapshots. Only then does it ask which of them are still unused.
func (s *Store) Retire(ctx context.Context, scope Scope, ids []string, wait time.Duration, unused func(context.Context, []string) ([]string, error)) (deleted int, err error) {
	return s.sweep(ctx, sweepOf{scope, Manifests, unused}, ids, wait)
}

// Protect calls use at a time when no Retire can delete the snapshots, which may be gone
// already. Use has half a minute to record that they are needed.
func (s *Store) Protect(ctx context.Context, scope Scope, ids []string, use func() error) error {
	for {
		g := &guard{store: s, scope: scope}
		if _, err := g.keep(ctx); err != nil {
			return err
		}
		if !slices.ContainsFunc(ids, func(id string) bool { return g.doomed[id] }) {
			defer g.release(ctx)
			if err := use(); err != nil || g.lease.age() < leaseTerm {
				return err
			}
			return errLapsed
		}
		g.release(ctx)
		select {
		case <-time.After(2 * writerPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
