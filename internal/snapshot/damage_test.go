package snapshot_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
)

// damages each return what takes an object's place, or nil for nothing. other is a sound object of its kind.
var damages = map[string]func(own, other []byte) []byte{
	"missing":     func(_, _ []byte) []byte { return nil },
	"empty":       func(_, _ []byte) []byte { return []byte{} },
	"cut short":   func(own, _ []byte) []byte { return own[:len(own)-1] },
	"one bit off": func(own, _ []byte) []byte { own[len(own)/2] ^= 1; return own },
	"another's":   func(_, other []byte) []byte { return other },
}

func (b backend) damage(t *testing.T, key, other snapshot.Key, how string) {
	ctx := t.Context()
	if data := damages[how](slices.Clone(must(b.Get(ctx, key))), must(b.Get(ctx, other))); data != nil {
		check(b.Put(ctx, key, data))
	} else {
		check(b.Delete(ctx, key))
	}
}

func TestABadChunkIsNamedAndNeverRead(t *testing.T) {
	for how := range damages {
		t.Run(how, func(t *testing.T) {
			ctx, b, bad, want := t.Context(), newBackend(), chunkKey(pieces(2)), snapshot.ErrDamaged
			if how == "missing" {
				want = snapshot.ErrMissing
			}
			must(save(ctx, b.store(), acme, "good", pieces(1, 3)))
			must(save(ctx, b.store(), acme, "hit", pieces(1, 2, 3)))
			b.damage(t, bad, chunkKey(pieces(1)), how)

			s := snapshottest.On(t, b)
			got, readErr := read(ctx, s, acme, "hit")
			if !bytes.Equal(got, pieces(1)) {
				t.Errorf("read %d bytes, want only the chunk before the bad one", len(got))
			}
			_, _, fileErr := must(s.Get(ctx, acme, "hit")).File(ctx, "data")
			for _, err := range []error{readErr, fileErr} {
				if !errors.Is(err, want) || !strings.Contains(err.Error(), `"hit"`) || !strings.Contains(err.Error(), bad.Name) {
					t.Errorf("got %v, want %v with the snapshot and the chunk", err, want)
				}
			}
			expect(t, s, acme, "good", pieces(1, 3))

			// A process that has met the damage writes the chunk anew, which mends both.
			must(save(ctx, s, acme, "again", pieces(2)))
			expect(t, b.store(), acme, "again", pieces(2))
			expect(t, b.store(), acme, "hit", pieces(1, 2, 3))
		})
	}
}

func TestAnUnreadableSnapshotKeepsItsChunksUntilItIsDeleted(t *testing.T) {
	for how := range damages {
		for _, object := range []string{"manifest", "table"} {
			if how == "missing" && object == "manifest" {
				continue // That is a deletion.
			}
			t.Run(object+" "+how, func(t *testing.T) {
				ctx, b, want := t.Context(), newBackend(), snapshot.ErrDamaged
				if how == "missing" {
					want = snapshot.ErrMissing
				}
				must(save(ctx, b.store(), acme, "hit", pieces(1)))
				chunks := must(b.List(ctx, acme, snapshot.Chunks))
				must(save(ctx, b.store(), acme, "good", pieces(2)))
				if object == "table" {
					b.damage(t, chunks[1-slices.Index(chunks, chunkKey(pieces(1)))], chunkKey(pieces(2)), how)
				} else {
					b.damage(t, manifestKey("hit"), manifestKey("good"), how)
				}

				s := b.store()
				fails(s.Get(ctx, acme, "hit"))(t, want)
				if all := must(s.List(ctx, acme)); len(all) != 2 {
					t.Errorf("listed %v, want both", all)
				}
				if done, err := s.Collect(ctx, acme.Tier, 0); !errors.Is(err, want) || !strings.Contains(err.Error(), `"hit"`) || done.Chunks > 0 {
					t.Errorf("collected %+v: %v", done, err)
				}
				check(s.Delete(ctx, acme, "hit"))
				if done := must(s.Collect(ctx, acme.Tier, 0)); done.Left != 3 {
					t.Errorf("collected %+v, want only the good snapshot's three objects left", done)
				}
				expect(t, s, acme, "good", pieces(2))
			})
		}
	}
}
