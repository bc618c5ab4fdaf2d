//go:build linux

package e2e

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

func open(t *testing.T, c *client.Client, req schema.SessionRequest) *client.Session {
	t.Helper()
	s, err := c.CreateSession(t.Context(), req)
	check(t, err)
	t.Cleanup(func() { _ = s.Delete(context.Background()) })
	return s
}

func TestSessions(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	policy := fleettest.PolicyFile(t, tenantBlock("a", "")+tenantBlock("capped", "max_running = 1"))
	one, two := fleettest.Dispatcher(t, bus, "--config", policy), fleettest.Dispatcher(t, bus, "--config", policy)
	worker := fleettest.Worker(t, bus, "--slots", "1")
	c, other := connect(t, one.URL, client.WithAPIKey("a-key")), connect(t, two.URL, client.WithAPIKey("a-key"))
	capped := connect(t, two.URL, client.WithAPIKey("capped-key"))

	t.Run("500 cells through any dispatcher", func(t *testing.T) {
		s := open(t, c, schema.SessionRequest{})
		var result schema.Result
		for i := range 500 {
			var err error
			result, err = []*client.Session{s, other.Session(s.ID())}[i%2].Run(t.Context(), python("n = globals().get('n', -1) + 1; print(n)"))
			if err != nil || result.Stdout != fmt.Sprintln(i) {
				t.Fatalf("cell %d gave %+v and %v", i, result, err)
			}
		}
		// Its result is stored after the answer, and must be found all the same.
		if stored, err := other.Result(t.Context(), result.ID); err != nil || stored.Stdout != result.Stdout {
			t.Errorf("the last cell reads as %+v, with error %v", stored, err)
		}
		expect(t, c, submit(t, c, python("")), schema.StatusOK) // The session has not taken the one slot.
		if list, err := other.Sessions(t.Context()); err != nil || len(list) != 1 || list[0].ID != s.ID() {
			t.Errorf("the sessions are %+v, with error %v", list, err)
		}
	})

	t.Run("cells are canceled by id and repeated by key", func(t *testing.T) {
		s := open(t, c, schema.SessionRequest{})
		id := begin(t, s.Stream, python("n = 0; "+fmt.Sprintf(napping, 25)))
		if result, err := other.Result(t.Context(), id); err != nil || result.Status != schema.StatusRunning {
			t.Errorf("got %+v and %v", result, err)
		}
		if result, err := other.Cancel(t.Context(), id); err != nil || result.Status != schema.StatusCanceled || result.Stdout != "up\n" {
			t.Errorf("got %+v and %v", result, err)
		}
		for range 2 {
			if result, err := s.Run(t.Context(), schema.Request{Code: "n += 1; print(n)", IdempotencyKey: "k"}); err != nil || result.Stdout != "1\n" {
				t.Errorf("got %+v and %v", result, err)
			}
		}
		_, err := s.Run(t.Context(), schema.Request{IdempotencyKey: "k"})
		refused(t, err, schema.CodeConflict)
	})

	t.Run("lifetimes", func(t *testing.T) {
		busy := open(t, c, schema.SessionRequest{})
		id := begin(t, busy.Stream, python(fmt.Sprintf(napping, 25)))
		_, err := busy.Extend(t.Context(), schema.Lifetimes{IdleTimeoutMS: 100})
		check(t, err)
		idle := open(t, c, schema.SessionRequest{Lifetimes: schema.Lifetimes{IdleTimeoutMS: 500}})
		eventually(t, "the idle session ends", func() bool { _, err := idle.Info(t.Context()); return is(err, schema.CodeNotFound) })
		_, err = busy.Extend(t.Context(), schema.Lifetimes{LifetimeMS: 100})
		check(t, err)
		expect(t, c, id, schema.StatusLost)
	})

	t.Run("caps and walls", func(t *testing.T) {
		s := open(t, capped, schema.SessionRequest{})
		_, err := capped.CreateSession(t.Context(), schema.SessionRequest{})
		refused(t, err, schema.CodeQueueFull)
		expect(t, capped, submit(t, capped, schema.Request{QueueTimeoutMS: 300}), schema.StatusExpired)
		waiting := submit(t, capped, python(""))
		_, err = c.Session(s.ID()).Run(t.Context(), python(""))
		refused(t, err, schema.CodeNotFound)
		if list, err := c.Sessions(t.Context()); err != nil || len(list) > 0 {
			t.Errorf("another tenant sees %+v, with error %v", list, err)
		}
		check(t, s.Delete(t.Context()))
		expect(t, capped, waiting, schema.StatusOK)
		refused(t, s.Delete(t.Context()), schema.CodeNotFound)
	})

	t.Run("a 500 MB file passes through in little memory", func(t *testing.T) {
		hosttest.Long(t) // The client's tests pass one as large through `dev`.
		s := open(t, c, schema.SessionRequest{Limits: schema.Limits{MemoryMB: 1024, DiskMB: 600}})
		parts := []*fleettest.Process{one.Process, worker}
		before := []int{residentKB(t, parts[0], "VmRSS"), residentKB(t, parts[1], "VmRSS")}
		sent, received := crc32.NewIEEE(), crc32.NewIEEE()
		_, err := s.Upload(t.Context(), "big", io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), 500e6), sent))
		check(t, err)
		check(t, s.Download(t.Context(), "big", received))
		if sent.Sum32() != received.Sum32() {
			t.Error("the file has changed")
		}
		for i, p := range parts {
			if grown := residentKB(t, p, "VmHWM") - before[i]; grown > 64<<10 {
				t.Errorf("process %d grew by %d KiB", i, grown)
			}
		}
	})
}

func residentKB(t *testing.T, p *fleettest.Process, field string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	check(t, err)
	kb, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]))
	check(t, err)
	return kb
}
