package disk

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// smallHost has 160 MiB, so room is low under 40 and gone under 32.
func smallHost(t *testing.T) string {
	dir := t.TempDir()
	hosttest.Need(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=160m"))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func take(t *testing.T, path string, mb int64) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	must(t, err)
	must(t, errors.Join(unix.Fallocate(int(file.Fd()), 0, 0, mb<<20), file.Close()))
}

// idle returns the guard of a disk that was last written long ago.
func idle(t *testing.T, path string, mb int64) meter.Guard {
	take(t, path, mb)
	must(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
	d, err := Watch(path)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d.Guard(nil).(meter.Guard)
}

func TestLowRoomIsTakenFromTheLargestDisk(t *testing.T) {
	host := smallHost(t)
	small, large := idle(t, host+"/small", 20), idle(t, host+"/large", 30)
	failed := make(chan struct{})
	large.OnFailure(func() { close(failed) })
	take(t, host+"/other", 74)
	<-failed
	if refusal, ok := errors.AsType[*schema.Error](large.Failure()); !ok || refusal.Code != schema.CodeTooLarge {
		t.Errorf("the largest: %v", large.Failure())
	}
	must(t, small.Failure())
	if info, err := os.Stat(host + "/large"); err != nil || info.Size() != 0 {
		t.Errorf("its room has not come back: %v, %v", info, err)
	}
}

func TestOnlyWritesToAFullHostFailADiskAndForGood(t *testing.T) {
	host := smallHost(t)
	writer, sleeper := idle(t, host+"/writer", 1), idle(t, host+"/sleeper", 2)
	take(t, host+"/other", 157)
	must(t, writer.Failure())
	file, err := os.OpenFile(host+"/writer", os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer file.Close()
	if _, err := file.WriteString("lost"); !errors.Is(err, unix.ENOSPC) {
		t.Fatal(err)
	}
	must(t, os.Remove(host+"/other"))
	for range 2 {
		if err := writer.Failure(); !errors.Is(err, ErrHostFull) {
			t.Errorf("the writer: %v", err)
		}
	}
	must(t, sleeper.Failure())
}

func TestAPassingFailureDoesNotRuleOutLoopDevices(t *testing.T) {
	f, err := OpenFolder(t.TempDir())
	must(t, err)
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}))
	starved := f.NoLoop()
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
	must(t, starved)

	// The question is still open, and a lasting failure settles it.
	must(t, f.Close())
	if f.NoLoop() == nil {
		t.Error("a folder that is gone can hold disks")
	}
}
