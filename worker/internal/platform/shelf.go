package platform

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// mostIdle is how many folders that came with snapshots stay with no sandbox that uses them.
const mostIdle = 4

type shelved struct {
	*Folder
	savedAs string
	users   int
}

// Load returns a snapshot's folder, which stays until release. That is own, if it was saved from there.
func (s *Store) Load(ctx context.Context, from snapshot.Source, own *Folder) (f *Folder, release func() error, err error) {
	part, err := from.Open(ctx, idPart)
	if err != nil {
		return nil, nil, err
	}
	defer part.Close()
	id, err := io.ReadAll(io.LimitReader(part, 64))
	if err != nil {
		return nil, nil, err
	}
	if saved, _ := own.saved(); saved == string(id) {
		return own, func() error { return nil }, nil
	}
	s.fetching.Lock()
	defer s.fetching.Unlock()
	entry := s.take(string(id), nil)
	if entry == nil {
		if f, err = s.fill(func(dir string) error { return sandbox.GetFolder(ctx, from, folderPart, dir) }); err != nil {
			return nil, nil, err
		}
		entry = s.take(string(id), f)
	}
	return entry.Folder, func() error { return s.release(entry) }, nil
}

// take adds a user to the folder with an id, which is fetched unless that is nil.
func (s *Store) take(id string, fetched *Folder) *shelved {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := &shelved{Folder: fetched, savedAs: id}
	if at := slices.IndexFunc(s.held, func(e *shelved) bool { return e.savedAs == id }); at >= 0 {
		entry = s.held[at]
		s.held = slices.Delete(s.held, at, at+1)
	} else if fetched == nil {
		return nil
	}
	s.held, entry.users = append(s.held, entry), entry.users+1
	return entry
}

func (s *Store) release(entry *shelved) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry.users--
	idle := slices.DeleteFunc(slices.Clone(s.held), func(e *shelved) bool { return e.users > 0 })
	if len(idle) <= mostIdle {
		return nil
	}
	s.held = slices.DeleteFunc(s.held, func(e *shelved) bool { return e == idle[0] })
	return os.RemoveAll(idle[0].Dir)
}
