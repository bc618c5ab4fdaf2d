package natsd

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyAKilledServersStagingIsSwept(t *testing.T) {
	parent, earlier := t.TempDir(), time.Now().Add(-time.Hour)
	path := func(name string) string { return filepath.Join(parent, name) }
	stays := map[string]bool{stagingPrefix + "killed": false, stagingPrefix + "live": true, stagingPrefix + "new": true, "other": true}
	for name := range stays {
		err := os.MkdirAll(path(name+"/batch"), 0o700)
		if name != stagingPrefix+"new" {
			err = errors.Join(err, os.Chtimes(path(name), earlier, earlier))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	defer lockFolder(path(stagingPrefix + "live")).Close()
	sweepStaging(parent)
	for name, want := range stays {
		if _, err := os.Stat(path(name + "/batch")); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
