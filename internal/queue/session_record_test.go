package queue

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func TestFormat3SessionLosesNoField(t *testing.T) {
	stored, err := os.ReadFile("testdata/v3/session")
	if err != nil {
		t.Fatal(err)
	}
	ref := NewSession(schema.TierProcess, "acme", NewInstance(), Format3)
	record, err := decodeSession(ref.subject(), 7, stored)
	if again := Format3.pack(record, nil); err != nil || !bytes.Equal(again, stored) || record.Ref != ref {
		t.Errorf("it came back as %s, with error %v", again, err)
	}
	// A record's owner goes into a subject.
	if _, err := decodeSession(ref.subject(), 7, bytes.Replace(stored, []byte(record.Owner), []byte("a.>"), 1)); !errors.Is(err, ErrFormat) {
		t.Errorf("an owner that is no instance gave %v", err)
	}
}

func TestOrphanedSessions(t *testing.T) {
	plain := SessionRecord{}.Open("a", Saved{})
	lasting := plain.Amend(Saved{ID: "last"})
	pause, move := plain.Pause(Saved{ID: "pause"}).Claim("b"), plain.Move(Saved{ID: "move"}).Claim("b")
	lasting.Info.SnapshotEveryMS = 100
	for name, c := range map[string]struct {
		from     SessionRecord
		state    SessionState
		saved    string
		restored bool
	}{
		"running":              {plain, SessionLost, "", false},
		"saved at intervals":   {lasting, SessionMoving, "last", true},
		"resuming":             {pause, SessionPaused, "pause", false},
		"resumed":              {pause.Resume(pause.Saved), SessionMoving, "pause", true},
		"arriving":             {move, SessionPaused, "move", false},
		"moved":                {move.Resume(move.Saved), SessionLost, "", false},
		"resuming, to recover": {lasting.Orphan("").Claim("b"), SessionPaused, "last", true},
	} {
		got := c.from.Orphan("why")
		if got.illegal != "" || got.Owner != "" || got.Epoch <= c.from.Epoch ||
			got.State != c.state || got.Saved.ID != c.saved || (got.Restored != nil) != c.restored {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if _, won, err := (Sessions{}).Write(t.Context(), plain.Claim("b")); won || err == nil {
		t.Errorf("claiming a running session gave %v and %v", won, err)
	}
}

func TestSecondDeathDoesNotHideTheFirst(t *testing.T) {
	record := SessionRecord{Info: schema.Session{SnapshotEveryMS: 100}}.Open("a", Saved{ID: "first"})
	record = record.Orphan("a died").Claim("b").Resume(Saved{ID: "first"}).Amend(Saved{ID: "second"})
	if got := record.Orphan("b died"); got.Saved.ID != "second" || got.Restored.Snapshot != "first" {
		t.Errorf("with no result between the deaths, it resumes from %s and tells of %s", got.Saved.ID, got.Restored.Snapshot)
	}
	record.Restored = nil
	if got := record.Orphan("b died"); got.Restored.Snapshot != "second" {
		t.Errorf("with a result between the deaths, it tells of %s", got.Restored.Snapshot)
	}
}

func TestSessionKeepsWhatALaterReleaseWrote(t *testing.T) {
	ref := NewSession(schema.TierProcess, "acme", NewInstance(), Format3)
	record, err := decodeSession(ref.subject(), 7, []byte("3\n"+`{"state":"running","owner":"0123456789abcdef","ports":[80]}`+"\n"))
	again := membersOf(record.Pause(Saved{}).encode())
	if err != nil || string(again["ports"]) != "[80]" || string(again["state"]) != `"paused"` || again["owner"] != nil {
		t.Errorf("it came back as %s, with error %v", again, err)
	}
}

func TestPortsOutliveAReleaseThatDropsThemFromInfo(t *testing.T) {
	ref := NewSession(schema.TierProcess, "acme", NewInstance(), LatestFormat)
	members := membersOf(SessionRecord{Ref: ref, Info: schema.Session{ID: ref.ID, PortToken: "secret", Ports: schema.PortSettings{Public: true}}}.encode())
	members["info"] = []byte(`{"id": "` + ref.ID + `"}`)
	record, err := decodeSession(ref.subject(), 1, Format3.pack(members, nil))
	if err != nil || record.Info.PortToken != "secret" || !record.Info.Ports.Public {
		t.Errorf("got %+v and %v", record.Info, err)
	}
}
