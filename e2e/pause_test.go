//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

func failure[T any](_ T, err error) error { return err }

func cell(t *testing.T, s *client.Session, code string) schema.Result {
	t.Helper()
	result, err := s.Run(t.Context(), python(code))
	if err != nil || result.Status != schema.StatusOK {
		t.Fatalf("the cell gave %+v and %v", result, err)
	}
	return result
}

func describe(t *testing.T, s *client.Session) schema.Session {
	t.Helper()
	info, err := s.Info(t.Context())
	check(t, err)
	return info
}

func pause(t *testing.T, s *client.Session) {
	t.Helper()
	check(t, failure(s.Pause(t.Context(), schema.PauseRequest{})))
}

func snapshot(t *testing.T, s *client.Session) schema.Snapshot {
	t.Helper()
	taken, err := s.Snapshot(t.Context(), schema.SnapshotRequest{})
	check(t, err)
	return taken
}

// mark leaves a word in both a file and a variable.
func mark(t *testing.T, s *client.Session, word string) {
	t.Helper()
	cell(t, s, fmt.Sprintf("word = %q\nwith open('word', 'w') as f: f.write(word)", word))
}

// expectMark checks the file, and that the variable is there unless the fleet says why not.
func expectMark(t *testing.T, s *client.Session, word string) schema.Result {
	t.Helper()
	result := cell(t, s, "print(open('word').read(), globals().get('word'))")
	want, info := word+" "+word+"\n", describe(t, s)
	if info.MemoryKept != nil && !*info.MemoryKept && info.MemoryReason != "" {
		want = word + " None\n"
	}
	if result.Stdout != want {
		t.Errorf("got %q from %+v, want %q", result.Stdout, info, want)
	}
	return result
}

func awaitState(t *testing.T, s *client.Session, state schema.SessionState) {
	t.Helper()
	eventually(t, "the session is "+string(state), func() bool { return describe(t, s).State == state })
}

// awaitFile is a program that ends once the file "go" is there.
const awaitFile = "import os, time\nprint('up', flush=True)\nwhile not os.path.exists('/home/user/go'): time.sleep(.02)\n"

func release(t *testing.T, s *client.Session) {
	t.Helper()
	check(t, failure(s.Upload(t.Context(), "go", strings.NewReader(""))))
}

func TestPausedSessions(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--config", fleettest.PolicyFile(t, tenantBlock("a", "")+tenantBlock("capped", "max_running = 2")))
	c, capped := connect(t, fleet.URL, client.WithAPIKey("a-key")), connect(t, fleet.URL, client.WithAPIKey("capped-key"))

	t.Run("hold no place", func(t *testing.T) {
		s, other := open(t, capped, schema.SessionRequest{}), open(t, capped, schema.SessionRequest{})
		mark(t, s, "one")
		pause(t, s)
		// One copy fits and the other does not, so there is none.
		refused(t, failure(s.Fork(t.Context(), schema.ForkRequest{Count: 2})), schema.CodeQueueFull)
		forks, err := s.Fork(t.Context(), schema.ForkRequest{})
		check(t, err)
		expectMark(t, forks[0], "one")
		refused(t, failure(s.Resume(t.Context())), schema.CodeQueueFull)
		if list, err := capped.Sessions(t.Context()); err != nil || len(list) != 3 || list[0].State != schema.SessionPaused {
			t.Errorf("the sessions are %+v, with error %v", list, err)
		}
		pause(t, other)
		expectMark(t, s, "one")
	})

	t.Run("are woken once by many calls", func(t *testing.T) {
		s := open(t, c, schema.SessionRequest{})
		pause(t, s)
		failures := make(chan error)
		for range 8 {
			go func() {
				failures <- failure(s.Run(t.Context(), schema.Request{Language: schema.Bash, Code: "printf x >> calls"}))
			}()
		}
		for range 8 {
			check(t, <-failures)
		}
		if got := cell(t, s, "print(open('calls').read())").Stdout; got != "xxxxxxxx\n" {
			t.Errorf("the calls left %q", got)
		}
	})

	t.Run("say that they lost their variables", func(t *testing.T) {
		s := open(t, c, schema.SessionRequest{Env: map[string]string{"KEPT": "yes"}})
		mark(t, s, "one")
		check(t, failure(s.Pause(t.Context(), schema.PauseRequest{Memory: new(false)})))
		refused(t, failure(s.Snapshot(t.Context(), schema.SnapshotRequest{Memory: new(true)})), schema.CodeInvalidRequest)
		if result := expectMark(t, s, "one"); *result.StateKept || result.Restored != nil {
			t.Errorf("the first cell gave %+v", result)
		}
		if result := cell(t, s, "import os; print(os.environ['KEPT'])"); !*result.StateKept || result.Stdout != "yes\n" {
			t.Errorf("the second cell gave %+v", result)
		}
	})

	t.Run("come of idleness and end with their lifetime", func(t *testing.T) {
		s := open(t, c, schema.SessionRequest{OnIdle: schema.IdlePause})
		mark(t, s, "one")
		check(t, failure(s.Extend(t.Context(), schema.Lifetimes{IdleTimeoutMS: 100})))
		awaitState(t, s, schema.SessionPaused)
		expectMark(t, s, "one")
		awaitState(t, s, schema.SessionPaused)
		check(t, failure(s.Extend(t.Context(), schema.Lifetimes{LifetimeMS: 1})))
		eventually(t, "it ends", func() bool { return is(failure(s.Info(t.Context())), schema.CodeNotFound) })
	})

	t.Run("a running command is not idle", func(t *testing.T) {
		box := createE2B(t, fleet.URL, "a-key")
		s := c.Session(box.SandboxID)
		_, hangUp := box.start(t, "user", "python3", "-c", awaitFile)
		check(t, hangUp())
		check(t, failure(s.Extend(t.Context(), schema.Lifetimes{IdleTimeoutMS: 100})))
		awaitState(t, open(t, c, schema.SessionRequest{OnIdle: schema.IdlePause, Lifetimes: schema.Lifetimes{IdleTimeoutMS: 1000}}), schema.SessionPaused)
		release(t, s)
		eventually(t, "it ends with its command", func() bool { return is(failure(s.Info(t.Context())), schema.CodeNotFound) })
	})
}

func TestDevKeepsSessionsAndSnapshotsOverARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fleet := fleettest.Dev(t, "--data-dir", dir)
	c := connect(t, fleet.URL)
	paused, running := open(t, c, schema.SessionRequest{}), open(t, c, schema.SessionRequest{})
	mark(t, paused, "first")
	taken := snapshot(t, paused)
	mark(t, paused, "paused")
	pause(t, paused)
	mark(t, running, "running")
	fleet.Stop()

	c = connect(t, fleettest.Dev(t, "--data-dir", dir).URL)
	if info := describe(t, c.Session(paused.ID())); info.State != schema.SessionPaused {
		t.Errorf("the paused session is %+v", info)
	}
	expectMark(t, c.Session(paused.ID()), "paused")
	expectMark(t, c.Session(running.ID()), "running")
	expectMark(t, open(t, c, schema.SessionRequest{Snapshot: taken.ID}), "first")
}
