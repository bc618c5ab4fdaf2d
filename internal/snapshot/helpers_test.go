package snapshot_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

const mib = 1 << 20

var acme = snapshot.Scope{Tenant: "acme", Tier: schema.TierProcess}

// noise returns bytes that do not compress, the same for the same seed.
func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// save stores a snapshot whose one part is "data".
func save(ctx context.Context, s *snapshot.Store, scope snapshot.Scope, id string, data []byte) (int64, error) {
	w := s.Begin(scope)
	defer w.Abort()
	if err := w.Put(ctx, "data", bytes.NewReader(data)); err != nil {
		return 0, err
	}
	_, stored, err := w.Commit(ctx, snapshot.Manifest{ID: id})
	return stored, err
}

func read(ctx context.Context, s *snapshot.Store, scope snapshot.Scope, id string) ([]byte, error) {
	snap, err := s.Get(ctx, scope, id)
	if err != nil {
		return nil, err
	}
	r, err := snap.Open(ctx, "data")
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func expect(t *testing.T, s *snapshot.Store, scope snapshot.Scope, id string, want []byte) {
	t.Helper()
	if got, err := read(t.Context(), s, scope, id); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("snapshot %s gave %d bytes and error %v, and not the %d that were saved", id, len(got), err, len(want))
	}
}
