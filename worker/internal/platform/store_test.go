package platform

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func TestWorkersThatStartedApartSaveTheSameFolder(t *testing.T) {
	var packed [2]bytes.Buffer
	for i := range packed {
		started := time.Now().Add(time.Duration(i) * time.Hour)
		folder, err := (&Store{dir: t.TempDir()}).fill(func(dir string) error {
			agent := filepath.Join(dir, "agent")
			return cmp.Or(os.WriteFile(agent, []byte("code"), 0o600), os.Chtimes(agent, started, started), os.Symlink("nowhere", agent+"-link"))
		})
		if err == nil {
			err = sandbox.PackFolder(&packed[i], folder.Dir)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(packed[0].Bytes(), packed[1].Bytes()) {
		t.Error("they differ, so each worker would unpack the other's")
	}
}
