package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
)

func TestRunSendsAnExecutableFileToAnEarlierFleet(t *testing.T) {
	earlier, bus := fleettest.Earlier(t), fleettest.NATS(t)
	dispatcher := earlier.Dispatcher(t, bus)
	earlier.Worker(t, bus)
	for _, url := range []string{dispatcher.URL, bus} {
		s := shell{t, url, t.TempDir()}
		s.write("tool", "kept ")
		if err := os.Chmod(filepath.Join(s.dir, "tool"), 0o700); err != nil {
			t.Fatal(err)
		}
		s.same(s.expect(0, "not executable", "input", "run", "--file", "tool", "-l", "bash", "-c", "cat tool -"), "kept input")
	}
}
