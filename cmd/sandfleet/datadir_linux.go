package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

var errDirInUse = errors.New("another sandfleet process is using it; give each its own --data-dir")

// claimDataDir makes *dir absolute and locks it for as long as the returned file
// is open. With no folder named it takes the role's first free one, so that a
// restart finds what the last run left.
func claimDataDir(dir *string, role string) (lock *os.File, err error) {
	if *dir != "" {
		if *dir, err = filepath.Abs(*dir); err != nil {
			return nil, err
		}
		return lockDir(*dir)
	}
	state := os.Getenv("XDG_STATE_HOME")
	if state == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fmt.Errorf("%w; name a folder with --data-dir", err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	for n := 1; ; n++ {
		*dir = filepath.Join(state, "sandfleet", fmt.Sprintf("%s-%d", role, n))
		if lock, err = lockDir(*dir); !errors.Is(err, errDirInUse) {
			return lock, err
		}
	}
}

func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return lock, nil
		}
		lock.Close()
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = errDirInUse
	}
	return nil, fmt.Errorf("lock the data folder %s: %w", dir, err)
}

// workerName differs between workers on one host, and stays over a restart.
func workerName(dir string) string {
	host, _ := os.Hostname()
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("%s-%x", cmp.Or(host, "worker"), sum[:3])
}
