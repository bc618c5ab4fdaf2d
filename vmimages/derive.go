package vmimages

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

var keyPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+:=~-]*$`)

// Derive returns the folder stored under key. If there is none, build fills an
// empty folder, which then takes its place in one step: a failure or a crash
// stores nothing. Callers in all processes wait for the one that builds.
//
// A key is one file name and must cover everything that the content depends on.
func (s *Store) Derive(ctx context.Context, key string, build func(tmpDir string) error) (string, error) {
	if !keyPattern.MatchString(key) {
		return "", fmt.Errorf("store key %q must match %s", key, keyPattern)
	}
	dir := s.derived(key)
	if exists(dir) {
		return dir, nil
	}
	return dir, s.work(ctx, filepath.Base(dir), func(tmp string) error {
		if exists(dir) {
			return nil
		}
		if err := build(tmp); err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
			return err
		}
		// Without this, a power cut could leave a finished name over empty files.
		if err := flush(tmp); err != nil {
			return err
		}
		return os.Rename(tmp, dir)
	})
}

func (s *Store) derived(key string) string { return filepath.Join(s.dir, "derived", folderName(key)) }

// folderName keeps colons out of paths, since mount options give them a meaning.
func folderName(key string) string { return strings.ReplaceAll(key, ":", "-") }

// work calls do with an empty folder, while holding the lock of that name.
func (s *Store) work(ctx context.Context, name string, do func(dir string) error) error {
	dir := filepath.Join(s.dir, "work", name)
	lock, err := s.lock(ctx, name, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := os.RemoveAll(dir); err != nil { // what a crash left
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, 0o755), do(dir), os.RemoveAll(dir))
}

// lock waits for a lock of the kind how, which lasts until the file is closed.
func (s *Store) lock(ctx context.Context, name string, how int) (*os.File, error) {
	path := filepath.Join(s.dir, "work", name+".lock")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, fmt.Errorf("%w; set %s to a folder that you can write", err, StoreEnv)
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for tries := 0; ; tries++ {
		err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
		}
		if tries == 0 {
			s.sayf("Waiting for whoever holds %s", path)
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
