package snapshot_test

import (
	"context"
	"crypto/sha256"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/bucket"
	"github.com/sandfleet/sandfleet/schema"
)

// backend is a bucket in memory, which follows synctest's clock.
type backend struct{ snapshot.Backend }

func newBackend() backend { return backend{must(bucket.Open(context.Background(), "mem://"))} }

// store returns the Store of a new process that has no cache.
func (b backend) store() *snapshot.Store { return must(snapshot.New(b, snapshot.Options{})) }

// expectEmptiable deletes all snapshots, and checks that collection then leaves
// nothing. It lets leases expire, so it is for use in a synctest bubble.
func (b backend) expectEmptiable(t *testing.T) {
	t.Helper()
	ctx, s := t.Context(), b.store()
	time.Sleep(longAfter)
	for _, tier := range schema.Tiers() {
		scope := snapshot.Scope{Tenant: acme.Tenant, Tier: tier}
		for _, m := range must(s.List(ctx, scope)) {
			check(s.Delete(ctx, scope, m.ID))
		}
		must(s.Collect(ctx, tier, 0))
		if left := must(b.List(ctx, snapshot.Scope{Tier: tier}, "")); len(left) > 0 {
			t.Fatalf("the store still has %v", left)
		}
	}
}

func chunkKey(data []byte) snapshot.Key {
	return snapshot.Key{Scope: acme, Kind: snapshot.Chunks, Name: snapshot.Sum(sha256.Sum256(data)).String()}
}

func manifestKey(id string) snapshot.Key {
	return snapshot.Key{Scope: acme, Kind: snapshot.Manifests, Name: id}
}

// call is one call to a back end. Running do makes it.
type call struct {
	verb string
	snapshot.Key
	do func() error
}

func (c call) is(verb string, kind snapshot.Kind) bool { return c.verb == verb && c.Kind == kind }

// through returns a view of the bucket in which each call goes through a hook.
func (b backend) through(hook func(call) error) backend { return backend{hooked{b, hook}} }

type hooked struct {
	inner snapshot.Backend
	hook  func(call) error
}

func intercept[T any](h hooked, verb string, key snapshot.Key, do func() (T, error)) (result T, err error) {
	err = h.hook(call{verb, key, func() (err error) { result, err = do(); return err }})
	if err != nil {
		return *new(T), err
	}
	return result, nil
}

func (h hooked) Put(ctx context.Context, key snapshot.Key, data []byte) error {
	return h.hook(call{"put", key, func() error { return h.inner.Put(ctx, key, data) }})
}

func (h hooked) Delete(ctx context.Context, key snapshot.Key) error {
	return h.hook(call{"delete", key, func() error { return h.inner.Delete(ctx, key) }})
}

func (h hooked) Get(ctx context.Context, key snapshot.Key) ([]byte, error) {
	return intercept(h, "get", key, func() ([]byte, error) { return h.inner.Get(ctx, key) })
}

func (h hooked) Stat(ctx context.Context, key snapshot.Key) (snapshot.Info, error) {
	return intercept(h, "stat", key, func() (snapshot.Info, error) { return h.inner.Stat(ctx, key) })
}

func (h hooked) List(ctx context.Context, scope snapshot.Scope, kind snapshot.Kind) ([]snapshot.Key, error) {
	return intercept(h, "list", snapshot.Key{Scope: scope, Kind: kind}, func() ([]snapshot.Key, error) { return h.inner.List(ctx, scope, kind) })
}
