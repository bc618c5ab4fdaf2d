package client_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

// mark leaves a word in both a file and a variable.
func mark(t *testing.T, s *client.Session, word string) {
	t.Helper()
	if res := must(s.Run(t.Context(), schema.Request{Code: "word = '" + word + "'\nwith open('word', 'w') as f: f.write(word)"})); res.Status != schema.StatusOK {
		t.Fatalf("marking gave %+v", res)
	}
}

// expectMark checks the file, and that the variable is there just when the fleet said so.
func expectMark(t *testing.T, s *client.Session, said schema.Session, word string) {
	t.Helper()
	if said.ID != s.ID() || said.State != schema.SessionRunning || said.MemoryKept == nil || *said.MemoryKept != (said.MemoryReason == "") {
		t.Fatalf("the fleet said %+v", said)
	}
	want := word + " None\n"
	if *said.MemoryKept {
		want = word + " " + word + "\n"
	}
	if res := must(s.Run(t.Context(), schema.Request{Code: "print(open('word').read(), globals().get('word'))"})); res.Stdout != want {
		t.Errorf("got %+v, want %q", res, want)
	}
}

func deleteLater(t *testing.T, sessions ...*client.Session) {
	for _, s := range sessions {
		t.Cleanup(func() { _ = s.Delete(context.Background()) })
	}
}

func TestPauseAndResume(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, s := t.Context(), newSession(t, c, schema.Limits{})
		mark(t, s, "one")
		for _, said := range []schema.Session{must(s.Pause(ctx, schema.PauseRequest{})), must(s.Pause(ctx, schema.PauseRequest{})), must(s.Info(ctx))} {
			if said.State != schema.SessionPaused || said.MemoryKept == nil {
				t.Errorf("a paused session is %+v", said)
			}
		}
		must(s.Resume(ctx))
		expectMark(t, s, must(s.Resume(ctx)), "one")

		if said := must(s.Pause(ctx, schema.PauseRequest{Memory: new(false)})); *said.MemoryKept {
			t.Errorf("a pause of the files only gave %+v", said)
		}
		must(s.Upload(ctx, "word", strings.NewReader("woken")))
		expectMark(t, s, must(s.Info(ctx)), "woken")
	})
}

func TestASnapshotServesRollbacksSessionsAndJobs(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		const name = "before é *.> /"
		ctx, s := t.Context(), newSession(t, c, schema.Limits{})
		mark(t, s, "one")
		taken := must(s.Snapshot(ctx, schema.SnapshotRequest{Name: name}))
		if taken.Name != name || taken.Session != s.ID() || taken.MemoryKept != (taken.MemoryReason == "") {
			t.Errorf("took %+v", taken)
		}
		if got := must(c.Snapshot(ctx, taken.ID)); got != taken || !slices.Contains(must(c.Snapshots(ctx)), taken) {
			t.Errorf("took %+v, but found %+v and listed %+v", taken, got, must(c.Snapshots(ctx)))
		}
		mark(t, s, "two")
		expectMark(t, s, must(s.Rollback(ctx, taken.ID)), "one")

		job := must(c.Run(ctx, schema.Request{Snapshot: taken.ID, Command: []string{"cat", "word"}, Labels: map[string]string{"run": "7"}}))
		if job.Stdout != "one" || job.Labels["run"] != "7" {
			t.Errorf("the job gave %+v", job)
		}
		other := must(c.CreateSession(ctx, schema.SessionRequest{Snapshot: taken.ID}))
		deleteLater(t, other)
		if err := c.DeleteSnapshot(ctx, taken.ID); err != nil {
			t.Fatal(err)
		}
		expectMark(t, other, other.Created(), "one")
		_, err := c.Snapshot(ctx, taken.ID)
		expectRefusal(t, err, schema.CodeNotFound)
	})
}

func TestForksGoTheirOwnWaysAndKeepTheLabels(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, labels := t.Context(), map[string]string{"test": t.Name(), "odd key&": "a=b&c é"}
		s := must(c.CreateSession(ctx, schema.SessionRequest{Labels: labels}))
		deleteLater(t, s)
		newSession(t, c, schema.Limits{})
		mark(t, s, "one")
		forks := must(s.Fork(ctx, schema.ForkRequest{Count: 2}))
		deleteLater(t, forks...)
		mark(t, s, "two")
		mark(t, forks[0], "three")
		expectMark(t, forks[1], forks[1].Created(), "one")
		if found := must(c.FindSessions(ctx, labels)); len(found) != 3 {
			t.Errorf("found %+v", found)
		}
		if found := must(c.FindSessions(ctx, map[string]string{"test": t.Name(), "absent": ""})); len(found) != 0 {
			t.Errorf("found %+v", found)
		}
	})
}

func TestBadCallsLeaveASessionAsItWas(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, s := t.Context(), newSession(t, c, schema.Limits{})
		mark(t, s, "one")
		for _, err := range []error{
			failure(s.Fork(ctx, schema.ForkRequest{Count: -1})),
			failure(s.Fork(ctx, schema.ForkRequest{Count: schema.MaxForks + 1})),
			failure(s.Snapshot(ctx, schema.SnapshotRequest{Name: "a\nb"})),
			failure(s.Snapshot(ctx, schema.SnapshotRequest{Name: "\xff"})),
			failure(s.Rollback(ctx, "")),
			failure(s.Run(ctx, schema.Request{Code: "1", Snapshot: "a"})),
			failure(c.CreateSession(ctx, schema.SessionRequest{OnIdle: "sleep"})),
			failure(c.CreateSession(ctx, schema.SessionRequest{SnapshotEveryMS: 1})),
		} {
			expectRefusal(t, err, schema.CodeInvalidRequest)
		}
		for _, id := range []string{"none", "*", ">", "a.b c", "../sessions", "é\n"} {
			for _, err := range slices.Concat(callsOnSnapshot(ctx, c, s, id), callsOnSession(ctx, c.Session(id), "none")) {
				expectRefusal(t, err, schema.CodeNotFound)
			}
		}
		if res := must(s.Run(ctx, schema.Request{Code: "print(word)"})); res.Stdout != "one\n" {
			t.Errorf("got %+v", res)
		}
	})
}

func failure[T any](_ T, err error) error { return err }

// callsOnSnapshot makes each call that names a snapshot, and returns their errors.
func callsOnSnapshot(ctx context.Context, c *client.Client, own *client.Session, id string) []error {
	return []error{
		failure(c.Snapshot(ctx, id)),
		failure(own.Rollback(ctx, id)),
		failure(c.CreateSession(ctx, schema.SessionRequest{Snapshot: id})),
		failure(c.Run(ctx, schema.Request{Code: "1", Snapshot: id})),
		failure(c.Submit(ctx, schema.Request{Code: "1", Snapshot: id})),
		c.DeleteSnapshot(ctx, id),
	}
}

// callsOnSession makes each call that could save, wake or end a session, and returns their errors.
func callsOnSession(ctx context.Context, s *client.Session, snapshot string) []error {
	return []error{
		failure(s.Info(ctx)),
		failure(s.Pause(ctx, schema.PauseRequest{})),
		failure(s.Resume(ctx)),
		failure(s.Snapshot(ctx, schema.SnapshotRequest{})),
		failure(s.Fork(ctx, schema.ForkRequest{})),
		failure(s.Rollback(ctx, snapshot)),
		failure(s.Run(ctx, schema.Request{Code: "1"})),
		failure(s.List(ctx, "")),
		failure(s.Extend(ctx, schema.Lifetimes{LifetimeMS: 1})),
		s.Delete(ctx),
	}
}
