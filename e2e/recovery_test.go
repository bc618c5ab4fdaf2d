//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

func checkpoints(worker *fleettest.Process, s *client.Session) int {
	return len(regexp.MustCompile(`act=checkpoint .*`+s.ID()).FindAllString(worker.Log(), -1))
}

// awaitCheckpoint returns once the session has been saved as it is now.
func awaitCheckpoint(t *testing.T, worker *fleettest.Process, s *client.Session) {
	t.Helper()
	before := checkpoints(worker, s)
	eventually(t, "the session is saved", func() bool {
		cell(t, s, "")
		return checkpoints(worker, s) > before+1
	})
}

func TestUnchangedSessionStoresNothing(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t)
	c, req := connect(t, fleet.URL), schema.SessionRequest{SnapshotEveryMS: 100}
	s, clock := open(t, c, req), open(t, c, req)
	mark(t, s, "one")
	eventually(t, "it is saved", func() bool { return checkpoints(fleet.Process, s) > 0 })
	eventually(t, "it is left alone while another is saved again and again", func() bool {
		before := checkpoints(fleet.Process, s)
		awaitCheckpoint(t, fleet.Process, clock)
		awaitCheckpoint(t, fleet.Process, clock)
		return checkpoints(fleet.Process, s) == before
	})
}

// victim is a worker with one session that recovers, and one that does not.
type victim struct {
	*fleettest.Process
	lasting, plain *client.Session
}

func newVictim(t *testing.T, c *client.Client, bus string, args ...string) victim {
	v := victim{Process: fleettest.Worker(t, bus, append(args, "--max-sessions", "2")...)}
	eventually(t, "the worker takes a session", func() bool {
		var err error
		v.plain, err = c.CreateSession(t.Context(), schema.SessionRequest{})
		return err == nil
	})
	v.lasting = open(t, c, schema.SessionRequest{SnapshotEveryMS: 100})
	mark(t, v.lasting, "saved")
	awaitCheckpoint(t, v.Process, v.lasting)
	return v
}

// expectRecovered checks what callers see once the worker has failed.
func (v victim) expectRecovered(t *testing.T, failed time.Time) {
	t.Helper()
	result := expectMark(t, v.lasting, "saved")
	if r := result.Restored; r == nil || r.Snapshot == "" || r.TakenAt.After(failed) || result.Worker != "rescuer" {
		t.Errorf("the first result is %+v, restored %+v", result, r)
	}
	if result := cell(t, v.lasting, ""); result.Restored != nil {
		t.Errorf("the second result has %+v", result.Restored)
	}
	refused(t, failure(v.plain.Run(t.Context(), python(""))), schema.CodeSessionLost)
}

// expectFenced checks that a worker that comes back has destroyed its copies.
func (v victim) expectFenced(t *testing.T) {
	t.Helper()
	for _, s := range []*client.Session{v.lasting, v.plain} {
		logged(t, v.Process, "act=fenced .*"+s.ID())
	}
	if result := cell(t, v.lasting, ""); result.Worker != "rescuer" {
		t.Errorf("a cell ran on %s", result.Worker)
	}
	refused(t, failure(v.plain.Info(t.Context())), schema.CodeSessionLost)
}

// switches returns how often the process with an argument has left a processor.
func switches(argument string) string {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.Contains(string(line), "\x00"+argument+"\x00") {
			status, _ := os.ReadFile(filepath.Dir(file) + "/status")
			return regexp.MustCompile(`\nvoluntary_ctxt_switches:.*`).FindString(string(status))
		}
	}
	return ""
}

// The three faults share one wait for the lease.
func TestSessionsOutliveKilledFrozenAndCutOffWorkers(t *testing.T) {
	t.Parallel()
	bus, dir := fleettest.NATS(t), t.TempDir()
	dispatcher, wire := fleettest.Dispatcher(t, bus), newLink(t, strings.TrimPrefix(bus, "nats://"))
	c := connect(t, dispatcher.URL)
	killed, frozen, cutOff := newVictim(t, c, bus, "--data-dir", dir), newVictim(t, c, bus), newVictim(t, c, "nats://"+wire.Addr().String())
	defer frozen.Signal(syscall.SIGCONT)

	// No snapshot is taken while these cells run.
	inFlight := schema.Request{Code: "open('word', 'w').write('in flight')\n" + awaitFile, IdempotencyKey: "k"}
	id := begin(t, killed.lasting.Stream, inFlight)
	tag := fmt.Sprint("ticking-", os.Getpid())
	begin(t, cutOff.lasting.Stream, schema.Request{Command: []string{"python3", "-c", awaitFile, tag}, Limits: schema.Limits{TimeoutMS: 300_000}})
	killed.Kill()
	frozen.Signal(syscall.SIGSTOP)
	wire.set(true)
	failed := time.Now()
	fleettest.Worker(t, bus, "--name", "rescuer", "--data-dir", dir)

	logged(t, dispatcher.Process, "act=recover .*"+cutOff.lasting.ID())
	stoppedAt := switches(tag)
	if again, err := killed.lasting.Run(t.Context(), inFlight); err != nil || again.Status != schema.StatusLost || again.ID != id {
		t.Errorf("repeating the cell that was in flight gave %+v and %v", again, err)
	}
	expect(t, c, id, schema.StatusLost)
	for _, v := range []victim{killed, frozen, cutOff} {
		v.expectRecovered(t, failed)
	}
	if now := switches(tag); now == "" || now != stoppedAt {
		t.Errorf("the copy on the worker that is cut off ran on, from %q to %q", stoppedAt, now)
	}

	frozen.Signal(syscall.SIGCONT)
	wire.set(false)
	frozen.expectFenced(t)
	cutOff.expectFenced(t)
	eventually(t, "the old copy's program is gone", func() bool { return running(tag) == 0 })
	if list, err := c.Sessions(t.Context()); err != nil || len(list) != 3 {
		t.Errorf("the sessions are %+v, with error %v", list, err)
	}
}

func TestSessionsGoOnAfterNATSWasAwayForLongerThanTheLease(t *testing.T) {
	t.Parallel()
	wire := newLink(t, strings.TrimPrefix(fleettest.NATS(t), "nats://"))
	bus := "nats://" + wire.Addr().String()
	c, worker := connect(t, fleettest.Dispatcher(t, bus).URL), fleettest.Worker(t, bus)
	s := open(t, c, schema.SessionRequest{SnapshotEveryMS: 60_000})
	mark(t, s, "unsaved")
	wire.set(true)
	logged(t, worker, "stopped a session.*"+s.ID())
	wire.set(false)
	if result := expectMark(t, s, "unsaved"); result.Restored != nil || !*result.StateKept {
		t.Errorf("got %+v", result)
	}
}
