package blank

import (
	"context"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Sandbox is a blank one.
type Sandbox interface {
	// Become makes it a sandbox of the spec. If that fails, it has been destroyed.
	Become(ctx context.Context, spec sandbox.Spec) error
	Destroy() error
}

// Spare keeps one blank sandbox, from the first Refill on.
type Spare[S Sandbox] struct {
	create func(context.Context) (S, error)
	log    hclog.Logger

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu sync.Mutex
	// next, unless it is nil, gets the sandbox once that is made, and is then closed.
	next chan S
}

// NewSpare makes no sandbox yet.
func NewSpare[S Sandbox](create func(context.Context) (S, error), log hclog.Logger) *Spare[S] {
	s := &Spare[S]{create: create, log: log}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Refill starts making a sandbox, unless there is one.
func (s *Spare[S]) Refill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil || s.life.Err() != nil {
		return
	}
	next := make(chan S, 1)
	s.next = next
	s.work.Go(func() {
		defer close(next)
		if made, err := s.create(s.life); err == nil {
			next <- made
		} else if s.life.Err() == nil {
			s.log.Warn("cannot start a sandbox ahead of its image", "error", err)
		}
	})
}

// Take returns the sandbox, with the spec's image, if there is one and it can serve. It waits for one that is being made.
func (s *Spare[S]) Take(ctx context.Context, spec sandbox.Spec) (made S, ok bool) {
	if !spec.Cold || spec.Disk || len(spec.Image.Layers) == 0 {
		return made, false
	}
	next := s.claim()
	if next == nil {
		return made, false
	}
	select {
	case made, ok = <-next:
	case <-ctx.Done():
		s.work.Go(func() { _ = discard(next) }) // nobody is left to tell
	}
	if !ok {
		return made, false
	}
	err := made.Become(ctx, spec)
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot give an image to a sandbox that was started ahead", "error", err)
	}
	return made, err == nil
}

func (s *Spare[S]) claim() (next chan S) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, s.next = s.next, nil
	return next
}

func discard[S Sandbox](next chan S) error {
	if made, ok := <-next; ok {
		return made.Destroy()
	}
	return nil
}

// Close destroys the sandbox. No Take may overlap it.
func (s *Spare[S]) Close() error {
	s.end()
	next := s.claim()
	s.work.Wait()
	if next == nil {
		return nil
	}
	return discard(next)
}
