//go:build linux

package worker

import (
	"bufio"
	"context"
	"encoding/base64"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

func TestRestoredStaysUntilAResultDeliversIt(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, ""), t.Context()
	w, _ := r.worker(Options{})
	c := r.as("")
	s := c.session(schema.SessionRequest{SnapshotEveryMS: 3_600_000}, "unsaved")
	kill(w, s)
	first := answer(s.Info(ctx))(r).Restored
	if first == nil {
		t.Fatal("the session does not say that it went back")
	}
	same := func(what string, got *schema.Restored) {
		t.Helper()
		if got == nil || got.Snapshot != first.Snapshot {
			t.Errorf("%s has %+v, want %+v", what, got, first)
		}
	}
	same("a snapshot while paused", answer(s.Snapshot(ctx, schema.SnapshotRequest{}))(r).Restored)
	same("the resume", answer(s.Resume(ctx))(r).Restored)
	same("the list", answer(c.Sessions(ctx))(r)[0].Restored)
	same("a snapshot", answer(s.Snapshot(ctx, schema.SnapshotRequest{}))(r).Restored)
	same("a fork's result", r.cell(answer(s.Fork(ctx, schema.ForkRequest{}))(r)[0], "").Restored)

	leaving, hangUp := context.WithCancel(ctx)
	go func() { _, _ = s.Run(leaving, schema.Request{Code: "hold"}) }()
	r.next()
	hangUp()
	same("the pause after a cell whose caller left", answer(s.Pause(ctx, schema.PauseRequest{}))(r).Restored)

	answer(s.Resume(ctx))(r)
	kill(w, s)
	same("the first result, after a second death", r.cell(s, "").Restored)
	if r.cell(s, "").Restored != nil || answer(s.Info(ctx))(r).Restored != nil || answer(c.Sessions(ctx))(r)[0].Restored != nil {
		t.Error("a delivered result did not use it up")
	}
}

func TestSnapshotsPreferTheirImageAndOpenOnAnother(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, ""), t.Context()
	r.digest = "sha256:old"
	old, _ := r.worker(Options{Name: "old"})
	c := r.as("")
	s := c.session(schema.SessionRequest{}, "word")
	taken := answer(s.Snapshot(ctx, schema.SnapshotRequest{Memory: new(false)}))(r)
	r.digest = "sha256:new"
	r.worker(Options{Name: "new"})
	r.eventually("both have reported", func() bool { return len(answer(c.Fleet(ctx))(r).Workers) == 2 })
	job := schema.Request{Snapshot: taken.ID}
	for range 3 {
		if got := c.expect(c.submit(job), schema.StatusOK); got.Worker != "old" || got.ImageChanged || got.Attempt != 1 {
			t.Errorf("got %+v", got)
		}
	}

	r.must(old.Stop(ctx))
	if got := c.expect(c.submit(job), schema.StatusOK); !got.ImageChanged {
		t.Errorf("got %+v", got)
	}
	if got := answer(s.Resume(ctx))(r); !got.ImageChanged || *got.MemoryKept || !strings.Contains(got.MemoryReason, "sha256:old") {
		t.Errorf("got %+v", got)
	}
	answer(s.Pause(ctx, schema.PauseRequest{}))(r)
	if got := r.cell(s, ""); got.Stdout != "word" || !got.ImageChanged {
		t.Errorf("got %+v", got)
	}
}

func TestQueuedJobOutlivesTheWorkerThatHadItsImage(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.digest = "sha256:old"
	old, _ := r.worker(Options{Slots: 1})
	c := r.as("")
	taken := answer(c.session(schema.SessionRequest{}, "word").Snapshot(t.Context(), schema.SnapshotRequest{}))(r)
	c.hold("in the way")
	inTheWay := r.next()
	id := c.submit(schema.Request{Snapshot: taken.ID})
	old.drain()
	close(inTheWay.release)
	r.digest = "sha256:new"
	r.worker(Options{})
	if got := c.expect(id, schema.StatusOK); !got.ImageChanged {
		t.Errorf("got %+v", got)
	}
}

func TestKeyedJobIsAnsweredAfterItsSnapshotIsDeleted(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, ""), t.Context()
	r.worker(Options{})
	c := r.as("")
	taken := answer(c.session(schema.SessionRequest{}, "word").Snapshot(ctx, schema.SnapshotRequest{}))(r)
	job := schema.Request{Snapshot: taken.ID, IdempotencyKey: "k"}
	first := answer(c.Run(ctx, job))(r)
	r.must(c.DeleteSnapshot(ctx, taken.ID))
	if again := answer(c.Run(ctx, job))(r); again.ID != first.ID || again.Status != schema.StatusOK || c.submit(job) != first.ID {
		t.Errorf("got %+v", again)
	}
	job.IdempotencyKey = "other"
	_, err := c.Run(ctx, job)
	r.refused(err, schema.CodeNotFound)
}

func TestProgramsStandStillUntilTheResumeIsOnRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	w, stub := r.worker(Options{})
	s := r.as("").session(schema.SessionRequest{}, "word")
	ref := r.record(w, s).Ref
	answer(s.Pause(t.Context(), schema.PauseRequest{}))(r)
	thawed, taken := make(chan queue.SessionState, 2), false
	stub.restoring.Store(new(func(b *stubBox) {
		if !b.still.Load() {
			t.Error("the sandbox was restored running")
		}
		b.thawing = func() {
			record, _ := w.queue.Sessions.Record(t.Context(), ref)
			thawed <- record.State
		}
		if !taken { // A dispatcher takes the first copy away, as it does from a worker that is cut off.
			record, _ := w.queue.Sessions.Record(t.Context(), ref)
			_, taken, _ = w.queue.Sessions.Write(t.Context(), record.Orphan("cut off"))
		}
	}))
	if got := r.cell(s, ""); got.Stdout != "word" || len(thawed) != 1 || <-thawed != queue.SessionRunning {
		t.Errorf("got %+v, and another copy ran, or this one ran too soon", got)
	}
}

func TestOnlyASnapshotThatCanServeOutlastsAResume(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, ""), t.Context()
	old, _ := r.worker(Options{})
	c := r.as("")
	paused, moved := c.session(schema.SessionRequest{}, "first"), c.session(schema.SessionRequest{}, "first")
	answer(paused.Pause(ctx, schema.PauseRequest{}))(r)
	r.cell(paused, "before the move")
	w, _ := r.worker(Options{})
	r.must(old.Stop(ctx))
	r.cell(paused, "last")
	r.cell(moved, "last")
	record := r.record(w, paused)
	if all := answer(w.snapshots.List(ctx, saved.Scope(record.Ref)))(r); len(all) != 1 || all[0].ID != record.Saved.ID {
		t.Errorf("the store has %+v", all)
	}
	kill(w, paused)
	kill(w, moved)
	if got := r.cell(paused, ""); got.Stdout != "before the move" || got.Restored == nil {
		t.Errorf("got %+v", got)
	}
	_, err := moved.Info(ctx)
	r.refused(err, schema.CodeSessionLost)
}

func TestMovingSessionKeepsItsSeat(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("a", "max_running = 1"))
	old, _ := r.worker(Options{})
	c := r.as("a")
	s := c.session(schema.SessionRequest{}, "word")
	w, _ := r.worker(Options{Name: "new"})
	c.hold("queued")
	old.drain()
	r.eventually("the job waits for a seat", func() bool { return inStage(awaitingSeat, w) == 1 })
	r.must(old.Stop(t.Context()))
	if got := r.cell(s, ""); got.Worker != "new" {
		t.Errorf("got %+v", got)
	}
	r.noneStarted()
	r.must(s.Delete(t.Context()))
	close(r.next().release)
}

func TestMoveFitsAStoreThatIsFullForOthers(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, "", func(o *dispatcher.Options) { o.MaxStoreBytes = 8 << 20 }), t.Context()
	old, _ := r.worker(Options{})
	s := r.as("").session(schema.SessionRequest{}, "word")
	var word string
	var err error
	for seed := byte(0); err == nil; seed++ {
		word = base64.StdEncoding.EncodeToString(snapshottest.Noise(seed, 128<<10))
		boxOf(old, s).set(word)
		_, err = s.Snapshot(ctx, schema.SnapshotRequest{})
	}
	r.refused(err, schema.CodeStoreFull)
	r.worker(Options{})
	r.must(old.Stop(ctx))
	if got := r.cell(s, ""); got.Stdout != word {
		t.Errorf("got %d other bytes", len(got.Stdout))
	}
}

func TestMaxSessionsCountsPausedOnes(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, tenant("a", "max_sessions = 2")+tenant("b", "")), t.Context()
	r.worker(Options{})
	c := r.as("a")
	s := c.session(schema.SessionRequest{}, "word")
	answer(s.Pause(ctx, schema.PauseRequest{}))(r)
	_, err := s.Fork(ctx, schema.ForkRequest{Count: 2})
	r.refused(err, schema.CodeQueueFull)
	c.session(schema.SessionRequest{}, "")
	_, err = c.CreateSession(ctx, schema.SessionRequest{})
	r.refused(err, schema.CodeQueueFull)
	r.as("b").session(schema.SessionRequest{}, "")
	r.must(s.Delete(ctx))
	c.session(schema.SessionRequest{}, "")
}

func TestSessionsLeaveJobsTheirSpace(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", func(o *dispatcher.Options) { o.MaxStoreBytes = 128 << 10 })
	r.worker(Options{MaxSessions: 100})
	c := r.as("")
	c.awaitReports()
	var err error
	for err == nil {
		_, err = c.CreateSession(t.Context(), schema.SessionRequest{Metadata: map[string]string{"k": strings.Repeat("v", 8<<10)}})
	}
	if refusal := r.refused(err, schema.CodeQueueFull); !strings.Contains(refusal.Message, "store is full") {
		t.Errorf("got %+v", refusal)
	}
}

func TestOverlappingCellsDoNotStarveSnapshots(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	w, _ := r.worker(Options{})
	s := r.as("").session(schema.SessionRequest{SnapshotEveryMS: 100}, "")
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for range 3 {
		callers.Go(func() {
			for ctx.Err() == nil {
				_, _ = s.Run(ctx, schema.Request{Code: "hold"})
			}
		})
	}
	inHand := []*held{r.next(), r.next(), r.next()}
	before := r.record(w, s).Saved.ID
	boxOf(w, s).set("changed")
	// One cell ends at a time, each longer after the last than a snapshot's first patience.
	for limit := time.Now().Add(testTimeout); r.record(w, s).Saved.ID == before; time.Sleep(snapshotPatience * 5 / 4) {
		if time.Now().After(limit) {
			t.Fatal("the session was never saved")
		}
		for len(r.started) > 0 {
			inHand = append(inHand, r.next())
		}
		if len(inHand) > 0 {
			close(inHand[0].release)
			inHand = inHand[1:]
		}
	}
}

func TestStopSaysWhatItWaitsForAndCutsCommandsShort(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	lines, output := io.Pipe()
	r.log = hclog.New(&hclog.LoggerOptions{Output: output})
	said := make(chan struct{})
	go func() {
		for scanner := bufio.NewScanner(lines); scanner.Scan() && !strings.Contains(scanner.Text(), "jobs=1 cells=0"); {
		}
		close(said)
		_, _ = io.Copy(io.Discard, lines)
	}()
	w, _ := r.worker(Options{CommandGrace: time.Millisecond})
	c := r.as("")
	s := c.session(schema.SessionRequest{}, "word")
	boxOf(w, s).busy.Store(true)
	c.hold("job")
	job := r.next()
	stopped := make(chan error)
	go func() { stopped <- w.Stop(t.Context()) }() // With no deadline, only the grace ends the wait for the command.
	r.eventually("the session is paused", func() bool { return answer(s.Info(t.Context()))(r).State == schema.SessionPaused })
	<-said
	close(job.release)
	r.must(<-stopped)
}

func TestCellsWaitForASaveThatIsOverdue(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	w, _ := r.worker(Options{})
	s := r.as("").session(schema.SessionRequest{SnapshotEveryMS: 100}, "")
	slots := int64(2 * runtime.GOMAXPROCS(0))
	r.must(w.sessions.saving.Acquire(t.Context(), slots))
	before, g := r.record(w, s).Saved.ID, &w.sessions.get(s.ID()).gate
	boxOf(w, s).set("changed")
	for limit := time.Now().Add(testTimeout); ; time.Sleep(time.Millisecond) {
		held := false
		if g.change(func() { held = g.shutters > 0 }); held {
			break
		} else if time.Now().After(limit) {
			t.Fatal("cells were never held back")
		}
	}
	go func() { _, _ = s.Run(t.Context(), schema.Request{Code: "hold"}) }()
	w.sessions.saving.Release(slots)
	defer close(r.next().release)
	if r.record(w, s).Saved.ID == before {
		t.Error("a cell ran before the save")
	}
}
