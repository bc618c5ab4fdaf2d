package snapshot_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// piece is the size of the chunks that save makes.
	piece = 4 * kib
	// longAfter is longer than any lease lasts.
	longAfter = 2 * time.Minute
)

var (
	acme  = snapshot.Scope{Tenant: "acme", Tier: schema.TierProcess}
	noise = snapshottest.Noise
)

// TestMain has zstd make its channels, which must belong to no synctest bubble.
func TestMain(m *testing.M) {
	ctx, b := context.Background(), newBackend()
	must(save(ctx, b.store(), acme, "a", pieces(1)))
	must(read(ctx, b.store(), acme, "a"))
	os.Exit(m.Run())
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

// pieces returns one chunk's worth of bytes for each seed.
func pieces(seeds ...byte) (data []byte) {
	for _, seed := range seeds {
		data = append(data, noise(seed, piece)...)
	}
	return data
}

// write adds the part "data". Commit fails if this did.
func write(ctx context.Context, w *snapshot.Writer, data []byte) *snapshot.Writer {
	part := w.Part("data")
	for chunk := range slices.Chunk(data, piece) {
		_, _ = part.Add(ctx, chunk)
	}
	return w
}

func commit(ctx context.Context, w *snapshot.Writer, id string) (int64, error) {
	_, stored, err := w.Commit(ctx, snapshot.Manifest{ID: id})
	return stored, err
}

// save stores a snapshot whose one part is "data".
func save(ctx context.Context, s *snapshot.Store, scope snapshot.Scope, id string, data []byte) (int64, error) {
	return commit(ctx, write(ctx, s.Begin(scope), data), id)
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

// fails takes a call's results, and checks its error.
func fails[T any](_ T, err error) func(t *testing.T, want error) {
	return func(t *testing.T, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got the error %v, want %v", err, want)
		}
	}
}
