package natsd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

const (
	// minFree is the room that a disk must have, which covers the writes that are under way.
	minFree = 2 << 20
	// watchEvery is how often the server is looked at, and steadyFor how many looks
	// in a row must find room, since a stream that is opened on a full disk is not served.
	watchEvery = 200 * time.Millisecond
	steadyFor  = 3
)

// DiskProblem says why the server can store nothing for now.
func (s *Server) DiskProblem() error {
	if err := s.checkRoom(); err != nil {
		return err
	}
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (s *Server) checkRoom() error {
	if diskIsFull(s.dir) {
		return fmt.Errorf("the disk of %s is full; make room there", s.dir)
	}
	return nil
}

// tryDisk also finds what free space does not show, such as a quota.
func (s *Server) tryDisk() error {
	if err := s.checkRoom(); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.dir, "trial-")
	if err != nil {
		return err
	}
	_ = os.Remove(file.Name()) // An open file keeps its blocks.
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Close())
}

func (s *Server) fail(why string) {
	s.failure.CompareAndSwap(nil, new(fmt.Errorf("NATS failed to write, and starts again once its disk has room: %s", why)))
}

// watch replaces a server that has failed a write, after which it would refuse all
// others to that stream. Until the disk has room, the old one goes on serving reads.
func (s *Server) watch(ctx context.Context) {
	for steady := 0; queue.Sleep(ctx, watchEvery); {
		if !s.server.Load().JetStreamEnabled() {
			s.fail("it has turned JetStream off")
		}
		if s.failure.Load() == nil || s.tryDisk() != nil {
			steady = 0
		} else if steady++; steady == steadyFor {
			steady = 0
			s.restart()
		}
	}
}

func (s *Server) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	shutDown(s.server.Load())
	s.options.JetStreamMaxStore, s.options.JetStreamMaxMemory = s.limits.MaxStore, s.limits.MaxMemory
	if s.address != nil {
		s.options.Port = s.address.Port
	}
	s.failure.Store(nil)
	next, err := s.launch()
	if err == nil {
		// If the disk filled meanwhile, a client could find a stream missing, and make it anew.
		if err = s.DiskProblem(); err != nil {
			shutDown(next)
		}
	}
	if err != nil {
		s.log.Error("could not start NATS again; still trying", "error", err)
		s.fail(err.Error())
		return
	}
	s.server.Store(next)
	s.log.Warn("started NATS again after a failed write")
}
