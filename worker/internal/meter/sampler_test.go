package meter

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"
)

func TestSamplerSaysOnceThatItWasBlind(t *testing.T) {
	s := &Sampler{Root: t.TempDir(), Signal: func(int, syscall.Signal) error { return nil }}
	s.sample()
	if err := os.MkdirAll(s.Root+"/proc/2", 0o755); err != nil { // a process that has just ended
		t.Fatal(err)
	}
	if _, err := s.Count(t.Context()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after a sample without /proc: %v", err)
	}
	if _, err := s.Count(t.Context()); err != nil {
		t.Errorf("once it sees again: %v", err)
	}
}

func TestSamplerFailsWithoutDescriptors(t *testing.T) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) //nolint:errcheck // it only raises the soft limit
	// They run out after the processes have been listed.
	s := &Sampler{Signal: func(int, syscall.Signal) error {
		return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max})
	}}
	if _, err := s.Count(t.Context()); !errors.Is(err, syscall.EMFILE) {
		t.Error(err)
	}
}
