package client_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

func newSession(t *testing.T, c *client.Client, limits schema.Limits) *client.Session {
	s := must(c.CreateSession(t.Context(), schema.SessionRequest{Limits: limits}))
	t.Cleanup(func() { _ = s.Delete(context.Background()) })
	return s
}

func TestFiveHundredCellsGiveFiveHundredResults(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		s := newSession(t, c, schema.Limits{})
		must(s.Run(t.Context(), schema.Request{Code: "n = -1"}))
		for i := range 500 {
			res := must(s.Run(t.Context(), schema.Request{Code: "n += 1\nprint(n)\nn"}))
			if want := strconv.Itoa(i); res.Stdout != want+"\n" || len(res.Outputs) != 1 || res.Outputs[0].Text("text/plain") != want {
				t.Fatalf("cell %d gave %+v", i, res)
			}
		}
	})
}

func TestGivingUpOnACellInterruptsIt(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		s := newSession(t, c, schema.Limits{TimeoutMS: 600_000})
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := s.Stream(ctx, schema.Request{Code: "kept = 1\n" + endless}, func(schema.Event) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		res := must(s.Stream(t.Context(), schema.Request{Code: endless}, func(e schema.Event) { must(c.Cancel(t.Context(), e.ID)) }))
		if res.Status != schema.StatusCanceled {
			t.Errorf("a cancel by id gave %+v", res)
		}
		big := schema.Request{Code: "print(kept, '" + strings.Repeat("x", 2<<20) + "')", Limits: schema.Limits{OutputBytes: 4 << 20}}
		if res := must(s.Run(t.Context(), big)); len(res.Stdout) != 3+2<<20 {
			t.Errorf("the next cell printed %d bytes, and %s", len(res.Stdout), res.Stderr)
		}
	})
}

func TestSessionLifecycle(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, s := t.Context(), newSession(t, c, schema.Limits{})
		must(s.Extend(ctx, schema.Lifetimes{IdleTimeoutMS: 123_000}))
		listed := slices.ContainsFunc(must(c.Sessions(ctx)), func(info schema.Session) bool { return info.ID == s.ID() })
		if info := must(c.Session(s.ID()).Info(ctx)); info.IdleTimeoutMS != 123_000 || !listed {
			t.Errorf("got %+v, listed: %v", info, listed)
		}
		keyed := schema.Request{Code: "import random; print(random.random())", IdempotencyKey: "once"}
		if first, again := must(s.Run(ctx, keyed)), must(s.Run(ctx, keyed)); first.Stdout != again.Stdout {
			t.Error("a cell ran twice under one key")
		}
		_, err := s.Run(ctx, schema.Request{Tier: schema.TierMicroVM})
		expectRefusal(t, err, schema.CodeInvalidRequest)
		_, err = must(s, s.Delete(ctx)).Run(ctx, schema.Request{})
		expectRefusal(t, err, schema.CodeNotFound)
	})
}

func TestSessionFiles(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, s := t.Context(), newSession(t, c, schema.Limits{DiskMB: 4})
		const name = "/tmp/a b/é?#%2F.txt"
		must(s.Upload(ctx, name, strings.NewReader("old")))
		if _, err := s.Upload(ctx, name, io.MultiReader(noise(2<<20), iotest.ErrReader(os.ErrClosed))); !errors.Is(err, os.ErrClosed) {
			t.Errorf("a broken upload gave %v", err)
		}
		_, err := s.Upload(ctx, name, noise(32<<20))
		expectRefusal(t, err, schema.CodeTooLarge)
		var content strings.Builder
		if err := s.Download(ctx, name, &content); err != nil || content.String() != "old" {
			t.Errorf("failed uploads left %.20q, %v", content.String(), err)
		}
		if entries := must(s.List(ctx, "/tmp/a b")); len(entries) != 1 || entries[0].Path != name {
			t.Errorf("listed %+v", entries)
		}
		expectRefusal(t, s.Download(ctx, "", io.Discard), schema.CodeInvalidRequest)
		expectRefusal(t, s.Remove(ctx, "../user"), schema.CodeInvalidRequest)
		expectRefusal(t, must(s, s.Remove(ctx, "/tmp/a b")).Download(ctx, name, io.Discard), schema.CodeNotFound)
	})
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

// The fleet under test is one process: dispatcher, worker and NATS together.
func TestLargeFilePassesThroughInBoundedMemory(t *testing.T) {
	// On a busy machine the collector falls behind, so `make test` runs this last.
	const size, allowed = 500 << 20, 64 << 20
	overBoth(t, func(t *testing.T, c *client.Client) {
		s := newSession(t, c, schema.Limits{DiskMB: 600, MemoryMB: 800})
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", dev.PID()), []byte("5"), 0); err != nil {
			t.Fatal("reset the peak:", err)
		}
		before, sent, received := peakMemory(), crc32.NewIEEE(), crc32.NewIEEE()
		info := must(s.Upload(t.Context(), "large", io.TeeReader(noise(size), sent)))
		if err := s.Download(t.Context(), "large", received); err != nil || info.SizeBytes != size || sent.Sum32() != received.Sum32() {
			t.Fatalf("the file came back changed: %+v, %v", info, err)
		}
		growth := peakMemory() - before
		if t.Logf("the fleet grew by %d MiB", growth>>20); growth > allowed {
			t.Fail()
		}
	})
}

func peakMemory() int {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", dev.PID())))), "VmHWM:")
	return must(strconv.Atoi(strings.Fields(rest)[0])) << 10
}
