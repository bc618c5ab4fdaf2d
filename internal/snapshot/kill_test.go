package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

var errKilled = errors.New("the process is dead")

func TestAKillAtAnyStepLeavesEachSnapshotWholeOrAbsent(t *testing.T) {
	strong := snapshot.Scope{Tenant: acme.Tenant, Tier: schema.TierMicroVM}
	for name, c := range map[string]struct {
		act func(context.Context, *snapshot.Store) error
		// The snapshot that the act makes or deletes.
		scope snapshot.Scope
		id    string
		data  []byte
		stays bool
	}{
		"save": {func(ctx context.Context, s *snapshot.Store) error {
			w := s.Begin(acme)
			w.SetQuota(mib)
			_, err := commit(ctx, write(ctx, w, pieces(1, 3, 5, 6)), "new")
			return err
		}, acme, "new", pieces(1, 3, 5, 6), true},
		"copy": {func(ctx context.Context, s *snapshot.Store) error {
			_, err := s.Copy(ctx, acme, "good", strong.Tier, 0)
			return err
		}, strong, "good", pieces(1, 2), true},
		"delete and collect": {func(ctx context.Context, s *snapshot.Store) error {
			if err := s.Delete(ctx, acme, "old"); err != nil {
				return err
			}
			_, err := s.Collect(ctx, acme.Tier, 0)
			return err
		}, acme, "old", pieces(2, 3, 4), false},
	} {
		t.Run(name, func(t *testing.T) {
			// Each call is two steps: a kill before it, and one before its answer.
			for step, killed := int64(1), true; killed; step++ {
				synctest.Test(t, func(t *testing.T) {
					ctx, b := t.Context(), newBackend()
					must(save(ctx, b.store(), acme, "good", pieces(1, 2)))
					must(save(ctx, b.store(), acme, "old", pieces(2, 3, 4)))
					var steps atomic.Int64
					err := c.act(ctx, b.through(func(c call) error {
						if steps.Add(1) >= step {
							return errKilled
						}
						if err := c.do(); steps.Add(1) < step {
							return err
						}
						return errKilled
					}).store())
					if killed = steps.Load() >= step; err != nil && !errors.Is(err, errKilled) {
						t.Fatalf("step %d: the error does not name its cause: %v", step, err)
					}
					_, lookup := b.store().Describe(ctx, c.scope, c.id)
					if err == nil && (lookup == nil) != c.stays {
						t.Fatalf("step %d: the act succeeded, but then the snapshot gave %v", step, lookup)
					}
					// What the dead process left must neither harm nor hold up the next.
					must(save(ctx, b.store(), acme, "next", pieces(3, 4, 5)))
					for _, pause := range []time.Duration{0, longAfter} {
						time.Sleep(pause)
						must(b.store().Collect(ctx, c.scope.Tier, 0))
						expect(t, b.store(), acme, "good", pieces(1, 2))
						expect(t, b.store(), acme, "next", pieces(3, 4, 5))
						if !errors.Is(lookup, snapshot.ErrNotFound) {
							expect(t, b.store(), c.scope, c.id, c.data)
						}
					}
					b.expectEmptiable(t)
				})
				if !killed && step < 10 {
					t.Fatalf("the act had only %d steps", step)
				}
			}
		})
	}
}

func TestAStoreThatFillsAtAnyPointKeepsTheLastSnapshot(t *testing.T) {
	const writes = 5 // Three chunks, the table and the manifest.
	for room := range int64(writes + 1) {
		t.Run(fmt.Sprint("room for ", room), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, b := t.Context(), newBackend()
				must(save(ctx, b.store(), acme, "a", pieces(1, 2)))
				var used atomic.Int64
				s := b.through(func(c call) error {
					if (c.is("put", snapshot.Chunks) || c.is("put", snapshot.Manifests)) && used.Add(1) > room {
						return snapshot.ErrFull
					}
					return c.do()
				}).store()
				if room == writes {
					must(save(ctx, s, acme, "a", pieces(1, 3, 4, 5)))
					return
				}
				fails(save(ctx, s, acme, "a", pieces(1, 3, 4, 5)))(t, snapshot.ErrFull)
				if done := must(s.Collect(ctx, acme.Tier, 0)); done.Left != 4 {
					t.Fatalf("collected %+v, want only the first snapshot's four objects left", done)
				}
				expect(t, s, acme, "a", pieces(1, 2))
			})
		})
	}
}
