package budget

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

const mb = 1 << 20

func TestMain(m *testing.M) {
	collector.untouched = true // Its timer would outlive a bubble.
	m.Run()
}

// taking returns a claim, and what tells whether it has got its bytes yet.
func taking(t *testing.T, b *Budget, tenant string, bytes int64) (*Claim, func() bool) {
	_, c := b.Open(t.Context(), tenant)
	done := make(chan error, 1)
	go func() { done <- c.Take(t.Context(), bytes) }()
	synctest.Wait()
	return c, func() bool {
		synctest.Wait()
		return len(done) > 0
	}
}

func TestATenantThatTakesAllItCanLeavesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(128*mb, "")
		first, _ := taking(t, b, "a", 90*mb)
		_, overdrawn := taking(t, b, "a", 500*mb)
		_, third := taking(t, b, "a", 60*mb)
		_, modestOne := taking(t, b, "a", mb)
		_, other := taking(t, b, "b", 30*mb)
		_, otherLarge := taking(t, b, "b", 60*mb)
		if !overdrawn() || third() || !modestOne() || !other() || otherLarge() {
			t.Fatal(overdrawn(), third(), modestOne(), other(), otherLarge())
		}
		_, small := b.Open(t.Context(), "a")
		if !small.Try(Free) || small.Try(20*mb) {
			t.Error("a small call waits, or a large one does not")
		}
		if first.Close(); !third() {
			t.Error("the room that was freed went unused")
		}
	})
}

func TestCallsThatGrowAllFinishWithinTheBudgetAndOneOfThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, each = 16 * mb, 10 * mb
		b := New(size, "")
		var mu sync.Mutex
		var held, most int64
		add := func(bytes int64) {
			mu.Lock()
			defer mu.Unlock()
			held += bytes
			most = max(most, held)
		}
		var calls sync.WaitGroup
		for i := range 30 {
			calls.Go(func() {
				ctx, c := b.Open(t.Context(), string(rune('a'+i%3)))
				for range each / mb {
					if err := c.wait(ctx, mb, i%2 == 0); err != nil {
						t.Error(err)
					}
					add(mb)
				}
				add(-each)
				c.Close()
			})
		}
		calls.Wait()
		if most > size+each+30*Free || b.held != 0 || len(b.tenants) != 0 || b.overdrawn != nil {
			t.Errorf("%d MiB were held at once, and %+v is left", most/mb, b)
		}
	})
}

type unread struct{ *testing.T }

func (r unread) Read([]byte) (int, error) {
	r.Error("the body was read")
	return 0, context.Canceled
}

func TestABodyWithNoRoomIsRefusedUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(mb, "")
		holder, _ := taking(t, b, "a", 10*mb)
		ctx, _ := b.Open(t.Context(), "a")
		if _, err := ReadJSON(ctx, unread{t}, 10*mb); !errors.Is(err, ErrSpent) {
			t.Fatal(err)
		}
		holder.Close()
		for _, size := range []int64{-1, 2 * mb} {
			ctx, c := b.Open(t.Context(), "a")
			if body, err := ReadJSON(ctx, strings.NewReader(strings.Repeat("x", 2*mb)), size); err != nil || len(body) != 2*mb || c.total != 2*mb {
				t.Errorf("size %d: read %d bytes, holds %d, error %v", size, len(body), c.total, err)
			}
			c.Close()
		}
	})
}

func TestASpoolGoesToDiskWhenMemoryIsShort(t *testing.T) {
	for _, size := range []int64{Free, 8 * mb} {
		b := New(size, t.TempDir())
		ctx, c := b.Open(t.Context(), "a")
		s, piece := c.Spool(), strings.Repeat("0123456789", 10_000)
		for range 30 {
			_, _ = s.Write([]byte(piece))
			if c.total > min(size+Free, spoolMemory) {
				t.Fatalf("it holds %d bytes", c.total)
			}
		}
		_, _ = s.WriteAt([]byte("x"), 1)
		all, err := s.Bytes(ctx)
		if s.Close(); err != nil || string(all) != "0x"+strings.Repeat(piece, 30)[2:] || c.total != int64(len(all)) {
			t.Errorf("got %d bytes and error %v, with %d on the claim", len(all), err, c.total)
		}
	}
}

func TestRequestsLeaveTheOverdraftToResultsAndToOtherTenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(128*mb, "")
		granted := make(chan string, 9)
		for _, tenant := range []string{"a", "a", "a", "a", "b"} {
			ctx, c := b.Open(t.Context(), tenant)
			go func() {
				if c.Await(ctx, 45*mb) == nil {
					granted <- tenant
					if tenant == "b" {
						c.Close()
					}
				}
			}()
			synctest.Wait()
		}
		if got := <-granted + <-granted + <-granted; got != "aab" || len(granted) > 0 {
			t.Errorf("%s got room, and %d more", got, len(granted))
		}
		if _, result := taking(t, b, "a", 60*mb); !result() {
			t.Error("a result waits for requests that may be waiting for it")
		}
	})
}
