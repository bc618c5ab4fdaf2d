package snapshot_test

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

// recorder notes the calls to a back end.
type recorder struct {
	mu    sync.Mutex
	calls []call
}

func (r *recorder) hook(c call) error {
	r.mu.Lock()
	r.calls = append(r.calls, c)
	r.mu.Unlock()
	return c.do()
}

// take counts the calls since the last, by verb and kind. All must be in one scope.
func (r *recorder) take(t *testing.T, scope snapshot.Scope) map[string]int {
	counts := map[string]int{}
	for _, c := range r.calls {
		if counts[c.verb+" "+string(c.Kind)]++; c.Scope != scope {
			t.Errorf("work for %v made a call about %v", scope, c.Key)
		}
	}
	r.calls = nil
	return counts
}

func TestNoScopeLearnsWhatAnotherHas(t *testing.T) {
	for _, other := range []snapshot.Scope{{Tenant: "acme-2", Tier: acme.Tier}, {Tenant: acme.Tenant, Tier: schema.TierMicroVM}} {
		// observe does the same for other, on a worker where acme has saved the same bytes or different ones.
		observe := func(acmes []byte) (stored int64, calls map[string]int) {
			var r recorder
			ctx, b := t.Context(), newBackend()
			s := snapshottest.On(t, b.through(r.hook))
			must(save(ctx, s, acme, "a", acmes))
			chunk := must(s.Get(ctx, acme, "a")).Chunks("data")[0]
			r.take(t, acme)

			fails(s.Get(ctx, other, "a"))(t, snapshot.ErrNotFound)
			check(s.Delete(ctx, other, "a"))
			w := s.Begin(other)
			if must(w.Part("data").Reuse(ctx, chunk)) || len(must(s.List(ctx, other))) > 0 || must(s.Usage(ctx, other)).Bytes > 0 {
				t.Errorf("%v sees something of acme's", other)
			}
			w.Abort()
			stored = must(save(ctx, s, other, "a", pieces(1, 2)))
			calls = r.take(t, other)
			expect(t, b.store(), acme, "a", acmes)
			return stored, calls
		}
		sameStored, sameCalls := observe(pieces(1, 2))
		if stored, calls := observe(pieces(3, 4)); stored != sameStored || !maps.Equal(calls, sameCalls) {
			t.Errorf("%v stored %d bytes by %v where acme had them, and else %d by %v", other, sameStored, sameCalls, stored, calls)
		}
	}
}

func TestTheCacheServesAChunkOnlyToItsScope(t *testing.T) {
	ctx, b, other := t.Context(), newBackend(), snapshot.Scope{Tenant: "other", Tier: acme.Tier}
	s := snapshottest.On(t, b)
	must(save(ctx, s, acme, "a", pieces(1)))
	_, release, err := must(s.Get(ctx, acme, "a")).File(ctx, "data")
	check(err)
	defer release()
	must(save(ctx, b.store(), other, "a", pieces(1)))
	theirs := chunkKey(pieces(1))
	theirs.Scope = other
	check(b.Delete(ctx, theirs))
	fails(read(ctx, s, other, "a"))(t, snapshot.ErrMissing)
}

// The Terraform module gives workers these rights and no more.
func TestAWorkerDeletesNoChunkAndWritesNoSweep(t *testing.T) {
	var r recorder
	ctx := t.Context()
	s := withGarbage(ctx).through(r.hook).store()
	must(saveWithin(ctx, s, acme, "a", pieces(1, 3)))
	fails(saveWithin(ctx, s, acme, "b", pieces(4, 5, 6)))(t, snapshot.ErrQuota)
	expect(t, s, acme, "a", pieces(1, 3))
	check(s.Delete(ctx, acme, "a"))
	changes := slices.DeleteFunc(slices.Sorted(maps.Keys(r.take(t, acme))), func(c string) bool {
		return !strings.HasPrefix(c, "put") && !strings.HasPrefix(c, "delete")
	})
	if want := []string{"delete manifests", "delete writers", "put chunks", "put manifests", "put writers"}; !slices.Equal(changes, want) {
		t.Errorf("a worker's changes are %q, want %q", changes, want)
	}
}

func TestNoNameLeadsOutOfItsScope(t *testing.T) {
	ctx := t.Context()
	s := newBackend().through(func(c call) error {
		t.Errorf("the back end was asked to %s %v", c.verb, c.Key)
		return c.do()
	}).store()
	for _, name := range []string{"..", "../other/manifests/a", "a.b", "*", ">", "a b", "a\n", "é", strings.Repeat("a", 129)} {
		fails(s.Get(ctx, acme, name))(t, snapshot.ErrNotFound)
		check(s.Delete(ctx, acme, name))
		_, badID := commit(ctx, s.Begin(acme), name)
		_, badTenant := save(ctx, s, snapshot.Scope{Tenant: name, Tier: acme.Tier}, "a", pieces(1))
		_, badTier := s.List(ctx, snapshot.Scope{Tenant: acme.Tenant, Tier: schema.Tier(name)})
		for field, err := range map[string]error{"id": badID, "tenant": badTenant, "tier": badTier} {
			if err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("the %s %q gave %v", field, name, err)
			}
		}
	}
}
