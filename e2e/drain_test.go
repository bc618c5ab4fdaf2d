//go:build linux

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

func TestDrainFinishesCellsAndCommandsAndMovesSessions(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	// No snapshot fits the quota, which a move must not mind.
	dispatcher := fleettest.Dispatcher(t, bus, "--config", fleettest.PolicyFile(t, tenantBlock("a", "max_store_mb = 1")))
	c := connect(t, dispatcher.URL, client.WithAPIKey("a-key"))
	old := fleettest.Worker(t, bus, "--name", "old", "--drain-timeout", "2m")
	idle, busy, box := open(t, c, schema.SessionRequest{}), open(t, c, schema.SessionRequest{}), createE2B(t, dispatcher.URL, "a-key")
	mark(t, idle, "idle")
	cell(t, idle, writeNoise)
	mark(t, busy, "before")
	id := begin(t, busy.Stream, python(awaitFile+"word = 'after'\nwith open('word', 'w') as f: f.write(word)"))
	command, _ := box.start(t, "user", "python3", "-c", awaitFile+"open('done', 'w')")

	old.Signal(syscall.SIGTERM)
	awaitState(t, idle, schema.SessionPaused) // No worker has room.
	fleettest.Worker(t, bus, "--name", "new")
	eventually(t, "the idle session has moved unasked", func() bool { return describe(t, idle).Worker == "new" })

	release(t, busy)
	expect(t, c, id, schema.StatusOK)
	release(t, c.Session(box.SandboxID))
	if events := command(); !strings.Contains(events, "exit status 0") {
		t.Errorf("the command gave %q", events)
	}
	if code := old.Wait(); code != 0 {
		t.Errorf("the worker ended with %d", code)
	}
	for s, word := range map[*client.Session]string{idle: "idle", busy: "after"} {
		if result := expectMark(t, s, word); result.Worker != "new" || result.Restored != nil {
			t.Errorf("got %+v", result)
		}
	}
	if events := box.run(t, "user", "cat", "done"); !strings.Contains(events, "exit status 0") {
		t.Errorf("after the move a command gave %q", events)
	}
}

func TestCellsRunOnceEachThroughDrains(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	c, worker := connect(t, fleettest.Dispatcher(t, bus).URL), fleettest.Worker(t, bus, "--drain-timeout", "2m")
	s := open(t, c, schema.SessionRequest{})
	var workers []string
	var count int
	for range 2 {
		next := fleettest.Worker(t, bus, "--drain-timeout", "2m")
		for signaled, before := false, len(workers); len(workers) < max(before, 1)+1; signaled = true {
			count++
			result := cell(t, s, "with open('count', 'a') as f: f.write('x')\nprint(open('count').read())")
			if len(result.Stdout) != count+1 {
				t.Fatalf("cell %d gave %+v", count, result)
			}
			if workers = slices.Compact(append(workers, result.Worker)); !signaled {
				worker.Signal(syscall.SIGTERM)
			}
		}
		worker = next
	}
	check(t, s.Delete(t.Context()))
}
