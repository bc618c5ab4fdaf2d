package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// A save gets leastSaveTime, and a second more for each slowestSaveMB that the session may hold.
const leastSaveTime, slowestSaveMB = 5 * time.Minute, 10

// Saved is what must be kept beside a snapshot's parts.
type Saved struct {
	// Memory is the offer of the engine that saved it, or empty if it has files alone.
	Memory string
	State  json.RawMessage
	// WhyNoMemory is set if memory was asked for and could not be kept.
	WhyNoMemory string
}

// Memory returns what this engine offers to saved memory: it takes that of any engine
// with the same offer and image. If it can keep none, the offer is empty and there is a reason.
func (e *Engine) Memory() (offer, whyNot string) { return e.memory() }

func (e *Engine) findMemory() (offer, whyNot string) { return MemoryOffer(e.driver) }

// MemoryOffer is the Memory of every engine on a driver.
func MemoryOffer(driver sandbox.Driver) (offer, whyNot string) {
	keeper, ok := driver.(sandbox.Checkpointer)
	if !ok {
		return "", driver.Isolation() + " keeps no memory"
	}
	ctx, cancel := context.WithTimeout(context.Background(), unresponsive)
	defer cancel()
	tiedTo, err := keeper.Memory(ctx)
	if err != nil {
		return "", err.Error()
	}
	return fmt.Sprintf("%s-%.12x", driver.Isolation(), sha256.Sum256([]byte(tiedTo))), ""
}

// Save writes the session's files and, if so asked and possible, its memory. Programs stand
// still meanwhile, and then run on, whether or not it worked. No cell or file call may overlap it.
func (s *Session) Save(ctx context.Context, to snapshot.Sink, memory bool) (Saved, error) {
	saved, thaw, err := s.Pause(ctx, to, memory)
	if err == nil {
		thaw()
	}
	return saved, err
}

// Pause is Save, but unless it fails, programs stay still until thaw or Close.
func (s *Session) Pause(ctx context.Context, to snapshot.Sink, memory bool) (saved Saved, thaw func(), err error) {
	ctx, span := tracer.Start(ctx, "save")
	defer func() { endSpan(span, err) }()
	ctx, cancel := context.WithTimeout(ctx, leastSaveTime+time.Duration(s.limits.MemoryMB+s.limits.DiskMB)*time.Second/slowestSaveMB)
	defer cancel()
	defer s.box.share.Load().Lift()()
	if memory {
		saved.Memory, saved.WhyNoMemory = s.engine.Memory()
	}
	if saved.Memory != "" && s.engine.driver.Capabilities().CopiesForks {
		limited, cancel := context.WithTimeout(ctx, unresponsive)
		defer cancel()
		if err := s.box.agent.Shed(limited); err != nil {
			return Saved{}, nil, s.explain(fmt.Errorf("end the templates: %w", err))
		}
	}
	s.box.changes.touched.Store(false)
	if thaw, err = s.freeze(ctx); err == nil {
		err = s.write(ctx, to, &saved)
	}
	if err != nil {
		thaw()
		s.box.changes.touch()
		return Saved{}, nil, s.explain(fmt.Errorf("save the session: %w", err))
	}
	return saved, thaw, nil
}

func (s *Session) write(ctx context.Context, to snapshot.Sink, saved *Saved) (err error) {
	if err := s.box.sandbox.Export(ctx, to.Part(sandbox.FilesPart)); err != nil {
		return err
	}
	if saved.Memory != "" {
		err := s.saveMemory(ctx, to)
		if unfit, ok := errors.AsType[sandbox.Unfit](err); ok {
			saved.Memory, saved.WhyNoMemory = "", unfit.Error()
		} else if err != nil {
			return err
		}
	}
	s.box.changes.noteFrozen(ctx, s.box.agent)
	saved.State, err = json.Marshal(s.state())
	return errors.Join(err, s.box.failure())
}

// saveMemory keeps the agent's watches out of the snapshot, since CRIU cannot find a watched folder again.
func (s *Session) saveMemory(ctx context.Context, to snapshot.Sink) error {
	err := s.box.agent.SuspendWatches(ctx, true)
	if err == nil {
		err = s.engine.driver.(sandbox.Checkpointer).Save(ctx, s.box.sandbox, to)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unresponsive)
	defer cancel()
	return cmp.Or(s.box.agent.SuspendWatches(ctx, false), err)
}

// Hold stops the session's programs until thaw is called, even after an error. It may overlap any call.
func (s *Session) Hold(ctx context.Context) (thaw func(), err error) {
	release, err := s.freeze(ctx)
	return func() {
		release()
		s.box.changes.touch() // Thawing forgets what programs had done.
	}, err
}

// freeze keeps programs stopped until each of its callers has called thaw.
func (s *Session) freeze(ctx context.Context) (thaw func(), err error) {
	s.freezing.Lock()
	defer s.freezing.Unlock()
	if s.holders++; !s.frozen {
		err = s.box.sandbox.Freeze(ctx, true)
		s.frozen = err == nil
	}
	return sync.OnceFunc(func() {
		s.freezing.Lock()
		defer s.freezing.Unlock()
		if s.holders--; s.holders == 0 {
			s.frozen = false
			s.thaw(ctx)
		}
	}), err
}

// thaw ends a sandbox that it cannot thaw, since every later call would hang.
func (s *Session) thaw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unresponsive)
	defer cancel()
	if err := s.box.sandbox.Freeze(ctx, false); err != nil {
		if s.box.alive() {
			s.engine.pools.log.Error("cannot thaw a sandbox", "error", err)
		}
		s.Close()
		return
	}
	s.box.changes.noteThawed(ctx, s.box.agent)
}
