package namespaces

import (
	"context"
	"errors"
	"sync"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// served holds an image's fork server, if one runs.
type served struct {
	mu     sync.Mutex
	server *server
}

// Load returns once an image's plain template has loaded, if it has one. That of a
// cached image is left to the first sandbox that needs it.
func (h *Host) Load(ctx context.Context, image *sandbox.Image) error {
	if image.Cached != nil && h.privileged && h.cgroups != nil {
		h.spare.Refill()
	}
	if !image.Runtime.Forks() || image.Cached != nil {
		return nil
	}
	s, err := h.server(image)
	if err == nil {
		_, err = s.template(ctx, forkserver.Plain)
	}
	return err
}

// Unload ends an image's fork server, which is all that is held for it.
func (h *Host) Unload(image *sandbox.Image) error {
	entry, found := h.servers.LoadAndDelete(image)
	if !found {
		return nil
	}
	s := entry.(*served)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stop()
}

func (s *served) stop() error {
	if s.server == nil {
		return nil
	}
	defer func() { s.server = nil }()
	return s.server.stop()
}

// server returns an image's fork server. It replaces one that has died, and with it all of its sandboxes.
func (h *Host) server(image *sandbox.Image) (_ *server, err error) {
	// A fork server is the image's own Python, with rights that no program has.
	if !image.Runtime.Forks() {
		return nil, errors.New("the image has no fork server")
	}
	entry, found := h.servers.Load(image)
	if !found {
		entry, _ = h.servers.LoadOrStore(image, &served{})
	}
	s := entry.(*served)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server != nil && !s.server.channel.Alive() {
		h.Log.Warn("the fork server died; starting another")
		if err := s.stop(); err != nil {
			h.Log.Error("cannot clear up after the fork server", "error", err)
		}
	}
	if s.server == nil {
		s.server, err = startServer(image, h.privileged, h.Log)
	}
	return s.server, err
}

// platformOf returns one folder for all images. The host's interpreters have their own.
func (h *Host) platformOf(image *sandbox.Image) (*platform.Folder, error) {
	var kind string
	if len(image.Layers) == 0 {
		kind = image.Runtime.Languages[schema.Python]
	}
	return h.Platforms.For(kind, func(dir string) error {
		b := &builder{}
		b.spareNames(dir, *image)
		return b.err
	})
}
