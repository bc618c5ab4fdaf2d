package namespaces_test

import (
	"crypto/rand"
	"testing"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/namespaces"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/process"
)

// A restored interpreter maps files from that root, and must find their paths at its next save.
func TestTheSharedRootIsNeverThatOfASandboxBeingMade(t *testing.T) {
	image, err := process.HostImage(t.Context(), process.Options{})
	if err != nil {
		t.Fatal(err)
	}
	host := namespaces.Open(namespaces.Config{Name: rand.Text()[:12], Log: hclog.NewNullLogger()})
	defer host.Close()
	made := make(chan error, 1)
	go func() {
		defer close(made)
		for range 50 {
			plain, err := host.NewPlain(t.Context(), image)
			if err == nil {
				err = plain.Destroy()
			}
			if err != nil {
				made <- err
				return
			}
		}
	}()
	mounts := map[uint64]bool{}
	for making := true; making; {
		root, err := namespaces.SharedRoot(host, t.Context(), image)
		if err != nil {
			t.Fatal(err)
		}
		var stat unix.Statx_t
		err = unix.Statx(int(root.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat)
		root.Close()
		mounts[stat.Mnt_id] = true
		select {
		case err, making = <-made:
		default:
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if len(mounts) != 1 {
		t.Errorf("the root was on %d mounts", len(mounts))
	}
}
