package platform

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// Store has a driver's folders: its own, and those that came with snapshots.
type Store struct {
	dir string

	writing sync.Mutex
	own     map[string]*Folder

	fetching, mu sync.Mutex
	// held has the one that was asked for last at its end.
	held []*shelved
}

// Open empties dir and copies this binary there, so that an upgrade in place cannot change what sandboxes start.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir, own: map[string]*Folder{}}
	if err := cmp.Or(s.Close(), os.MkdirAll(s.binary(), 0o700), os.Mkdir(s.Scratch(), 0o700), selfexe.Install(s.binary())); err != nil {
		return nil, errors.Join(fmt.Errorf("install the agent: %w", err), s.Close())
	}
	return s, nil
}

func (s *Store) binary() string { return filepath.Join(s.dir, "binary") }

// Scratch is a folder for what is on its way to or from a snapshot.
func (s *Store) Scratch() string { return filepath.Join(s.dir, "scratch") }

// Close removes all of the folders.
func (s *Store) Close() error { return os.RemoveAll(s.dir) }

// For returns the folder of a kind, which all images that can use it share until Close. If it is new, finish may add to it.
func (s *Store) For(kind string, finish func(dir string) error) (*Folder, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if f := s.own[kind]; f != nil {
		return f, nil
	}
	f, err := s.fill(func(dir string) error {
		files, err := os.ReadDir(s.binary())
		for _, file := range files {
			err = cmp.Or(err, os.Link(filepath.Join(s.binary(), file.Name()), filepath.Join(dir, file.Name())))
		}
		return cmp.Or(err, forkserver.Write(filepath.Join(dir, filepath.Base(forkserver.Dir))), finish(dir))
	})
	if err == nil {
		s.own[kind] = f
	}
	return f, err
}

func (s *Store) fill(write func(dir string) error) (*Folder, error) {
	dir, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		return nil, err
	}
	f := &Folder{Dir: dir}
	if err := cmp.Or(write(dir), sandbox.OpenToAll(dir), forgetTimes(dir)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return f, nil
}

// forgetTimes gives one id to the folders of all workers of a release, so that
// none has to unpack what it has already.
func forgetTimes(dir string) error {
	fixed := unix.Timeval{Sec: 1_000_000_000}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, unix.Lutimes(path, []unix.Timeval{fixed, fixed}))
	})
}
