package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

func TestCollectionTakesOnlyWhatHasBeenUnusedForTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, s := t.Context(), newBackend().store()
		must(save(ctx, s, acme, "a", pieces(1, 2)))
		must(save(ctx, s, acme, "b", pieces(2, 3)))
		check(s.Delete(ctx, acme, "a"))
		for _, want := range []snapshot.Collected{{Left: 6}, {Left: 6}, {Chunks: 2, Left: 4}} {
			if done := must(s.Collect(ctx, acme.Tier, time.Minute)); done != want {
				t.Fatalf("collected %+v, want %+v", done, want)
			}
			time.Sleep(30 * time.Second)
		}
		expect(t, s, acme, "b", pieces(2, 3))
	})
}

func TestAnExpiredSnapshotIsGoneAtOnceAndCollectedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, s := t.Context(), newBackend().store()
		must(save(ctx, s, acme, "lasting", pieces(1)))
		before := must(s.Usage(ctx, acme))
		_, _, err := write(ctx, s.Begin(acme), pieces(1, 2)).Commit(ctx, snapshot.Manifest{ID: "brief", ExpiresAt: time.Now().Add(time.Hour)})
		check(err)
		time.Sleep(time.Hour - time.Second)
		must(s.Collect(ctx, acme.Tier, 0))
		expect(t, s, acme, "brief", pieces(1, 2))

		time.Sleep(2 * time.Second)
		fails(s.Get(ctx, acme, "brief"))(t, snapshot.ErrNotFound)
		if all, usage := must(s.List(ctx, acme)), must(s.Usage(ctx, acme)); len(all) != 1 || usage != before {
			t.Errorf("listed %v, which take %+v", all, usage)
		}
		if done := must(s.Collect(ctx, acme.Tier, 0)); done != (snapshot.Collected{Expired: 1, Chunks: 2, Left: 3}) {
			t.Errorf("collected %+v", done)
		}
		expect(t, s, acme, "lasting", pieces(1))
	})
}

// withGarbage returns a bucket in which no snapshot needs the chunks 1 and 2.
func withGarbage(ctx context.Context) backend {
	b := newBackend()
	must(save(ctx, b.store(), acme, "gone", pieces(1, 2)))
	check(b.store().Delete(ctx, acme, "gone"))
	return b
}

func TestASweepSparesAWriteThatBeganBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		b := withGarbage(ctx)
		w := write(ctx, b.store().Begin(acme), pieces(1, 3))
		synctest.Wait()
		if done := must(b.store().Collect(ctx, acme.Tier, 0)); done.Chunks > 0 {
			t.Fatalf("collected %+v during a write", done)
		}
		// This collector finds the write's chunks unused, and only then does the write end.
		var once sync.Once
		must(b.through(func(c call) error {
			if c.is("list", snapshot.Writers) {
				once.Do(func() { must(commit(ctx, w, "a")) })
			}
			return c.do()
		}).store().Collect(ctx, acme.Tier, 0))
		expect(t, b.store(), acme, "a", pieces(1, 3))
		fails(b.Get(ctx, chunkKey(pieces(2))))(t, snapshot.ErrNotFound)
	})
}

func TestASweepWaitsForAWriteThatOutlastsALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, collected := t.Context(), make(chan snapshot.Collected)
		b := withGarbage(ctx)
		collector, w := b.store(), b.store().Begin(acme)
		must(collector.Collect(ctx, acme.Tier, time.Hour))
		time.Sleep(time.Hour)
		part, data := w.Part("data"), pieces(1, 3, 4, 5, 6, 7, 8, 9)
		for i, chunk := range slices.Collect(slices.Chunk(data, piece)) {
			must(part.Add(ctx, chunk))
			if synctest.Wait(); i == 0 {
				go func() { collected <- must(collector.Collect(ctx, acme.Tier, time.Hour)) }()
			}
			time.Sleep(20 * time.Second)
		}
		must(commit(ctx, w, "a"))
		if done := <-collected; done.Chunks != 2 {
			t.Errorf("collected %+v, want the chunk that was not taken up, and the old table", done)
		}
		expect(t, b.store(), acme, "a", data)
	})
}

func TestAWriteAvoidsTheChunksOfASweepThatBeganBeforeIt(t *testing.T) {
	ctx := t.Context()
	b := withGarbage(ctx)
	var once sync.Once
	done := must(b.through(func(c call) error {
		if c.is("delete", snapshot.Chunks) {
			once.Do(func() { must(save(ctx, b.store(), acme, "a", pieces(1, 2))) })
		}
		return c.do()
	}).store().Collect(ctx, acme.Tier, 0))
	if done.Chunks != 3 {
		t.Errorf("collected %+v, want both chunks and their table", done)
	}
	expect(t, b.store(), acme, "a", pieces(1, 2))
}

func TestAFrozenWriterCommitsOnlyIfItsChunksAreStillThere(t *testing.T) {
	for _, at := range []snapshot.Kind{snapshot.Chunks, snapshot.Manifests} {
		for _, collected := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				ctx, b := t.Context(), newBackend()
				// It freezes just before it writes its table, or its manifest.
				_, err := save(ctx, b.through(func(c call) error {
					if c.is("put", at) && c.Key != chunkKey(pieces(1)) {
						if time.Sleep(longAfter); collected {
							must(b.store().Collect(ctx, acme.Tier, 0))
						}
					}
					return c.do()
				}).store(), acme, "a", pieces(1))
				if collected {
					fails(0, err)(t, snapshot.ErrMissing)
					fails(b.store().Get(ctx, acme, "a"))(t, snapshot.ErrNotFound)
				} else {
					check(err)
					expect(t, b.store(), acme, "a", pieces(1))
				}
				b.expectEmptiable(t)
			})
		}
	}
}

func TestAFrozenCollectorDeletesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, marks := t.Context(), 0
		b := withGarbage(ctx)
		// It freezes after its last look at the manifests, and a write takes up its garbage.
		_, err := b.through(func(c call) error {
			err := c.do()
			if c.is("list", snapshot.Manifests) {
				if marks++; marks == 2 {
					time.Sleep(longAfter)
					check(b.Delete(ctx, must(b.List(ctx, acme, snapshot.Sweeps))[0])) // as another collector would
					must(save(ctx, b.store(), acme, "a", pieces(1, 2)))
				}
			}
			return err
		}).store().Collect(ctx, acme.Tier, 0)
		if err == nil {
			t.Error("the collector did not notice that its lease had run out")
		}
		expect(t, b.store(), acme, "a", pieces(1, 2))
	})
}

// Three writers draw on two chunks, and two collectors have no grace. Each call takes a random time.
// A snapshot has one chunk, since synctest's clock stands still while a second waits for a mutex.
func TestWritersAndCollectorsMayInterleaveInAnyWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, b := t.Context(), newBackend()
		slow := b.through(func(c call) error {
			if time.Sleep(rand.N(50 * time.Millisecond)); c.is("delete", snapshot.Chunks) {
				time.Sleep(rand.N(2 * time.Second))
			}
			return c.do()
		})
		var writers, collectors sync.WaitGroup
		writing, stop := context.WithCancel(ctx)
		var swept [2]int
		for i := range swept {
			collectors.Go(func() {
				for s := slow.store(); writing.Err() == nil; {
					swept[i] += must(s.Collect(ctx, acme.Tier, 0)).Chunks
				}
			})
		}
		for i := range 3 {
			writers.Go(func() {
				for s, n := slow.store(), 0; n < 50; n++ {
					id, data := fmt.Sprint(i, "-", n), pieces(rand.N[byte](2))
					_, saveErr := save(ctx, s, acme, id, data)
					time.Sleep(rand.N(time.Second))
					_, readErr := read(ctx, b.store(), acme, id)
					if err := errors.Join(saveErr, readErr, s.Delete(ctx, acme, id)); err != nil {
						t.Error(err)
					}
					time.Sleep(rand.N(2 * time.Second))
				}
			})
		}
		writers.Wait()
		stop()
		if collectors.Wait(); swept[0] == 0 || swept[1] == 0 {
			t.Errorf("the collectors deleted %v chunks, so they did not race the writers", swept)
		}
		b.expectEmptiable(t)
	})
}
