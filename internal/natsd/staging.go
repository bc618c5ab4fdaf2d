package natsd

import (
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// sharedMemory is a file system in memory on Linux. Where there is none, batches are staged on the disk.
const sharedMemory = "/dev/shm"

const stagingPrefix = "sandfleet-batches-"

// staging is a folder in memory for atomic batches. NATS copies each to files of its own, and syncs those five times,
// so that it can complete a batch that a crash cut short. The queue needs no such thing: its batches only share the stream's
// own sync, until which NATS confirms, delivers and announces none of their messages.
type staging struct {
	mu   sync.Mutex
	dir  string
	made os.FileInfo
	// lock tells other servers that the folder is in use.
	lock *os.File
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
		_ = s.lock.Close()
		s.dir, _ = os.MkdirTemp(sharedMemory, stagingPrefix)
		s.lock = lockFolder(s.dir)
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
	_ = s.lock.Close()
}

// lockFolder returns nil for a folder that is in use, and for anything that is no folder.
func lockFolder(dir string) *os.File {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil || syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		_ = file.Close()
		return nil
	}
	return file
}

// sweepStaging removes the folders of this user's servers that were killed. It spares a new one, which may not have its lock yet.
func sweepStaging(parent string) {
	dirs, _ := filepath.Glob(filepath.Join(parent, stagingPrefix+"*"))
	for _, dir := range dirs {
		info, err := os.Lstat(dir)
		if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if lock := lockFolder(dir); lock != nil {
			_, _ = os.RemoveAll(dir), lock.Close()
		}
	}
}
