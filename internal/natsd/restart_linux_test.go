package natsd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/config"
)

// The fleet's own writes look at the disk first. This one does not, like one that loses that race.
func TestAStreamTakesWritesAgainAfterOneHasFailed(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	disk := t.TempDir()
	if err := syscall.Mount("small", disk, "tmpfs", 0, "size=16m"); errors.Is(err, syscall.EPERM) {
		t.Skip("mounting a disk to fill needs root")
	} else {
		check(err)
	}
	defer func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) }()
	policy := &config.File{Absent: true}
	s, err := Start(Options{Listen: "127.0.0.1:0", Dir: disk, Policy: policy, Log: hclog.NewNullLogger()})
	check(err)
	defer s.Close()
	nc, err := s.Local().Dial("test", hclog.NewNullLogger())
	check(err)
	defer nc.Close()
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(time.Minute))
	check(err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "test"})
	check(err)
	write := func(wait time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		defer cancel()
		_, err := js.Publish(ctx, "test", make([]byte, 100_000))
		return err
	}
	check(write(time.Minute))

	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 17<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	if write(time.Second) == nil {
		t.Fatal("a full disk took a write")
	}
	_, err = stream.GetMsg(t.Context(), 1)
	check(errors.Join(err, os.Remove(filler)))

	for began := time.Now(); write(time.Second) != nil; time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			t.Fatal("the stream takes no more writes")
		}
	}
	_, err = stream.GetMsg(t.Context(), 1)
	check(errors.Join(err, s.Reload(policy)))
	outside, err := nats.Connect(s.URL(), nats.Timeout(time.Minute))
	check(err)
	outside.Close()
}
