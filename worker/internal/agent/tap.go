package agent

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

var chunks = sync.Pool{New: func() any { return new([pb.ChunkBytes]byte) }}

// tap passes one of a process's output pipes to its sink.
type tap struct {
	p    *process
	kind pb.Event_Kind
	file *os.File
	raw  syscall.RawConn

	once sync.Once
	// ended is closed when the pipe has no writer left, or has been closed.
	ended chan struct{}
}

func newTap(p *process, k pb.Event_Kind, file *os.File) *tap {
	raw, _ := file.SyscallConn() // fails only for a nil file
	return &tap{p: p, kind: k, file: file, raw: raw, ended: make(chan struct{})}
}

func (t *tap) start() {
	t.once.Do(func() {
		go func() {
			defer close(t.ended)
			for n := 1; n > 0; {
				if t.raw.Read(func(fd uintptr) bool { n = t.pass(fd); return n >= 0 }) != nil {
					return
				}
			}
		}()
	})
}

// pass moves one chunk. It returns 0 at the pipe's end, and -1 if it is empty.
func (t *tap) pass(fd uintptr) int {
	chunk := chunks.Get().(*[pb.ChunkBytes]byte)
	defer chunks.Put(chunk)
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	into := chunk[:]
	if t.p.buffer != nil {
		// What is in the pipe now was written after all that is in the buffer now. Of later bytes that is not known.
		waiting, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		if t.p.passBuffer(); waiting == 0 && !hasEnded(fd) {
			return -1
		}
		into = into[:min(waiting, len(into))]
	}
	n, err := unix.Read(int(fd), into)
	if errors.Is(err, unix.EIO) { // the end of a terminal
		return 0
	}
	if n > 0 && t.p.sink != nil {
		t.p.sink(t.kind, slices.Clone(chunk[:n]))
	}
	return n
}

// hasEnded reports whether a pipe is empty and has no writer.
func hasEnded(pipe uintptr) bool {
	fds := []unix.PollFd{{Fd: int32(pipe), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds, 0) // Only one that finds nothing is interrupted.
	return fds[0].Revents&(unix.POLLIN|unix.POLLHUP) == unix.POLLHUP
}

// drain passes on all that has been written so far, however fast more arrives.
func (t *tap) drain() {
	_ = t.raw.Control(func(fd uintptr) {
		waiting, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		if t.p.terminal {
			waiting = terminalBytes
		}
		for n := 1; waiting > 0 && n > 0; waiting -= n {
			n = t.pass(fd)
		}
	})
}
