package engine

import (
	"encoding/json"
	"fmt"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

const stateFormat = 1

// state is what the host knows of a session, in its stored form.
type state struct {
	Format int `json:"format"`
	// Memory fits only a sandbox with the same root and limits.
	Root      bool    `json:"root"`
	MemoryMB  int64   `json:"memory_mb"`
	DiskMB    int64   `json:"disk_mb"`
	CPUs      float64 `json:"cpus"`
	Processes int64   `json:"processes"`

	Contexts []savedContext `json:"contexts,omitempty"`
	// Bookmarks has the number of each command's first event that was not passed on.
	Bookmarks map[uint64]uint64 `json:"bookmarks,omitempty"`
}

type savedContext struct {
	Name     string          `json:"name"`
	Language schema.Language `json:"language,omitempty"`
	Dir      string          `json:"dir,omitempty"`
	// Used is set if it has variables, and Lost if it lost them and nobody has been told.
	Used bool `json:"used,omitempty"`
	Lost bool `json:"lost,omitempty"`
}

func (s *Session) state() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.limits
	saved := state{
		Format: stateFormat, Root: s.box.spec.Root, MemoryMB: l.MemoryMB, DiskMB: l.DiskMB, CPUs: l.CPUs, Processes: l.Processes,
		Bookmarks: map[uint64]uint64{},
	}
	for _, c := range s.contexts {
		saved.Contexts = append(saved.Contexts, savedContext{c.Name, c.Language, c.Dir, c.used.Load(), c.unheard.Load()})
	}
	for id, at := range s.bookmarks {
		saved.Bookmarks[id] = at.next
	}
	return saved
}

func parseState(encoded json.RawMessage) (saved state, err error) {
	if err := json.Unmarshal(encoded, &saved); err != nil {
		return saved, fmt.Errorf("read the snapshot's state: %w", err)
	}
	if saved.Format != stateFormat {
		return saved, fmt.Errorf("the snapshot's state has format %d, and this worker reads %d; upgrade it", saved.Format, stateFormat)
	}
	return saved, nil
}

// misfit says why saved memory cannot go into a sandbox, or returns "".
func (saved state) misfit(l schema.Limits, root bool) string {
	switch {
	case root != saved.Root:
		return "the policy's allow_root has changed since the memory was saved"
	case l.MemoryMB != saved.MemoryMB || l.DiskMB != saved.DiskMB || l.CPUs != saved.CPUs || l.Processes != saved.Processes:
		return "the memory was saved under other limits"
	}
	return ""
}

// adopt takes over a saved state. Without the memory, a session that goes on
// says in each context's next result that its variables are gone.
func (s *Session) adopt(saved state, memory, continues bool) {
	for _, from := range saved.Contexts {
		c := &cellContext{Context: session.Context{Name: from.Name, Language: from.Language, Dir: from.Dir}, turn: make(chan struct{}, 1)}
		c.used.Store(memory && from.Used)
		c.unheard.Store(continues && (from.Lost || from.Used && !memory))
		s.contexts[from.Name] = c
	}
	if memory {
		for id, next := range saved.Bookmarks {
			s.bookmarks[id] = bookmark{next: next}
		}
	}
}
