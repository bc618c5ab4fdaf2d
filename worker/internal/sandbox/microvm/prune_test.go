package microvm

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

func TestPruneKeepsWhatMayBeUsed(t *testing.T) {
	const day = 24 * time.Hour
	parent := t.TempDir()
	folders := map[string]struct {
		idle        time.Duration
		held, stays bool
	}{
		"snapshot-v1-a-current": {0, true, true},
		"snapshot-v1-a-spare":   {1 * day, false, true},
		"snapshot-v1-a-old":     {2 * day, false, false},
		"snapshot-v1-a-running": {90 * day, true, true},
		"snapshot-v1-b-recent":  {3 * day, false, true},
		"snapshot-v0-c-unused":  {90 * day, false, false},
		"disk-v1-a":             {90 * day, false, true},
	}
	for name, folder := range folders {
		dir := filepath.Join(parent, name)
		must(t, os.Mkdir(dir, 0o700))
		must(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-folder.idle)))
		if folder.held {
			held, err := lock(dir, unix.LOCK_SH)
			must(t, err)
			defer held.Close()
		}
	}
	prune(filepath.Join(parent, "snapshot-v1-a-current"), "snapshot-v1-a", hclog.NewNullLogger())
	for name, folder := range folders {
		if left, _ := filepath.Glob(filepath.Join(parent, name+"*")); (left != nil) != folder.stays {
			t.Errorf("%s: found %q, want it to stay: %t", name, left, folder.stays)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
