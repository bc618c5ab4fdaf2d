package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func TestSessionAndSnapshotCommands(t *testing.T) {
	fleet := fleettest.Dev(t, "--slots", "4")
	for transport, url := range map[string]string{"http": fleet.URL, "nats": fleet.NATSURL} {
		t.Run(transport+"/life", func(t *testing.T) { sessionLives(shell{t, url, t.TempDir()}) })
		t.Run(transport+"/refusals", func(t *testing.T) { sessionCommandsRefuse(shell{t, url, t.TempDir()}) })
	}
}

// answerOf runs a command with --json. Whether memory is kept depends on the
// host, so stderr may hold a note.
func answerOf[T any](s shell, args ...string) (answer T) {
	s.Helper()
	stdout, err := s.command(append(args, "--json")...).Output()
	if err != nil || json.Unmarshal(stdout, &answer) != nil {
		s.Fatalf("%q gave %s, %v", args, stdout, err)
	}
	return answer
}

func (s shell) shows(table string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(table, part) {
			s.Errorf("%q is not in:\n%s", part, table)
		}
	}
}

func sessionLives(s shell) {
	id := strings.TrimSpace(s.expect(0, "", "", "session", "create", "--label", "team=a b", "--on-idle", "pause", "-e", "V=1"))
	s.write("word", "one")
	s.same(s.expect(0, "", "in", "session", "run", id, "--file", "word", "-c", "import os; x = 41; print(input(), os.environ['V'])"), "in 1\n")
	s.same(s.expect(0, "", "", "session", "run", id, "-c", "x + 1"), "42\n")

	snapshot := strings.TrimSpace(s.expect(0, "", "", "session", "snapshot", id, "--memory=false", "--name", "first try"))
	s.shows(s.expect(0, "", "", "snapshot", "list"), "STORED", snapshot, "first try", "files")
	if got := answerOf[schema.Snapshot](s, "snapshot", "get", snapshot); got.Session != id || got.MemoryKept {
		s.Errorf("the snapshot is %+v", got)
	}
	s.same(s.expect(0, "", "", "run", "--snapshot", snapshot, "--command", "--", "cat", "word"), "one")

	s.expect(3, "", "", "session", "run", id, "-l", "bash", "-c", `printf "$1" > word; exit 3`, "--", "two")
	s.shows(s.expect(0, "", "", "session", "pause", id, "--memory=false"), id, "paused")
	s.shows(s.expect(0, "not the memory", "", "session", "resume", id), id, "running")
	forks := answerOf[wire.SessionList](s, "session", "fork", id, "-n", "2").Sessions
	s.expect(0, "not the memory", "", "session", "rollback", id, snapshot)
	s.same(s.expect(0, "", "", "session", "run", id, "--command", "--", "cat", "word"), "one")
	s.same(s.expect(0, "", "", "session", "run", forks[1].ID, "--command", "--", "cat", "word"), "two")
	s.shows(s.expect(0, "", "", "session", "list", "--label", "team=a b"), id, forks[0].ID, "team=a b")

	s.expect(1, "none", "", "session", "delete", id, "none", forks[0].ID, forks[1].ID)
	s.expect(0, "", "", "snapshot", "delete", snapshot)
	s.same(s.expect(0, "", "", "session", "list", "--json"), `{"sessions":[]}`+"\n")
	s.same(s.expect(0, "", "", "snapshot", "list", "--json"), `{"snapshots":[]}`+"\n")
}

func sessionCommandsRefuse(s shell) {
	s.expect(1, "unknown command", "", "session", "frok")
	s.expect(1, "name one session", "", "session", "pause")
	s.expect(1, "name one snapshot", "", "snapshot", "delete")
	s.expect(1, "a session and a snapshot", "", "session", "rollback", "a")
	s.expect(1, "--count is 0", "", "session", "fork", "a", "-n", "0")
	s.expect(1, "KEY=VALUE", "", "session", "create", "--label", "a")
	s.expect(1, "use one of delete, pause", "", "session", "create", "--on-idle", "sleep")
	s.expect(1, "--memory-mb is 0", "", "session", "create", "--memory-mb", "0")
	s.shows(s.expect(1, "none", "", "snapshot", "get", "none", "--json"), `"code":"not_found"`)
	s.expect(125, "there is no session", "", "session", "run", "--command", "--", "ls")
	s.expect(125, "both -c and the file", "", "session", "run", "a", "-c", "1", "b.py")
	s.expect(125, "none", "", "session", "run", "none", "-c", "1")
	s.expect(125, "along with image", "", "run", "-c", "1", "--snapshot", "a", "--image", "b")
}
