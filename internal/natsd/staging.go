package natsd

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
)

// sharedMemory is a file system in memory on Linux. Where there is none, batches are staged on the disk.
const sharedMemory = "/dev/shm"

// staging is a folder in memory for atomic batches. NATS copies each to files of its own, and syncs those five times,
// so that it can complete a batch that a crash cut short. The queue needs no such thing: its batches only share the stream's
// own sync, until which NATS confirms, delivers and announces none of their messages.
type staging struct {
	mu   sync.Mutex
	dir  string
	made os.FileInfo
}

// StageInMemory has NATS stage a stream's next batch in memory, if it can. NATS removes the link whenever it starts.
func (s *Server) StageInMemory(stream string) {
	dir := s.staging.folder()
	link := filepath.Join(s.dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", stream, "batches")
	if target, _ := os.Readlink(link); target != dir {
		_ = os.Remove(link) // A folder that is in use stays.
		if dir != "" {
			_ = os.Symlink(dir, link)
		}
	}
}

// folder returns "" if there can be none. It makes a new one if the last was cleared away, since anyone could take its name.
func (s *staging) folder() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.intact() {
		s.dir, _ = os.MkdirTemp(sharedMemory, "sandfleet-batches-")
		s.made, _ = os.Lstat(s.dir)
	}
	return s.dir
}

func (s *staging) intact() bool {
	now, err := os.Lstat(s.dir)
	return err == nil && os.SameFile(now, s.made)
}

func (s *staging) remove() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.intact() {
		_ = os.RemoveAll(s.dir)
	}
}
