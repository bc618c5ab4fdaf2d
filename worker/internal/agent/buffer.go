package agent

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// The layout of a buffer: a head of 64-bit words, and then the bytes. The other side is shared_buffer.py.
const (
	bufferHead, bufferRoom = 4 << 10, pb.ChunkBytes

	baseWord  = 0  // from the program: how many bytes it wrote before the first that is here
	takenWord = 1  // to it: how many the agent has taken. Once that is all, it may start over.
	pipeWord  = 2  // to it: the inode of its standard output, by which it notices a redirection
	endWord   = 32 // from it: how many bytes are here

	// bufferEvery is how long a line can lie in a buffer unseen.
	bufferEvery = 10 * time.Millisecond
)

// buffer is memory in which a Python program leaves its standard output, for no system call.
// It outlasts the program. The program can change any of it, but not its size.
type buffer struct {
	fd     int
	memory []byte
	taken  int64
	timer  *time.Timer
}

func newBuffer() (b *buffer, err error) {
	b = &buffer{}
	if b.fd, err = unix.MemfdCreate("stdout", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return nil, err
	}
	if err = unix.Ftruncate(b.fd, bufferHead+bufferRoom); err == nil {
		_, err = unix.FcntlInt(uintptr(b.fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err == nil {
		b.memory, err = unix.Mmap(b.fd, 0, bufferHead+bufferRoom, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, cmp.Or(err, unix.Close(b.fd))
	}
	return b, nil
}

func (b *buffer) word(at int) *atomic.Int64 { return (*atomic.Int64)(unsafe.Pointer(&b.memory[8*at])) }

// take returns the bytes that are new.
func (b *buffer) take() []byte {
	base, end := b.word(baseWord).Load(), b.word(endWord).Load()
	from := b.taken - base
	if startedOver := b.word(baseWord).Load() != base; startedOver || from < 0 || from >= end || end > bufferRoom {
		return nil
	}
	data := slices.Clone(b.memory[bufferHead+from : bufferHead+end])
	b.taken = base + end
	b.word(takenWord).Store(b.taken)
	return data
}

// shareBuffer sends the process its buffer. Without one it goes on writing to its pipe.
func (p *process) shareBuffer() {
	control, err := p.control.SyscallConn()
	if err != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.buffer == nil && !p.closed && !p.terminal {
		p.buffer, _ = newBuffer()
		p.watchBuffer()
	}
	if p.buffer != nil {
		_ = control.Control(func(fd uintptr) {
			_ = unix.Sendmsg(int(fd), []byte{controlBuffer, 0, 0, 0, 0}, unix.UnixRights(p.buffer.fd), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		})
	}
}

// watchBuffer looks at the buffer now and then, for as long as the process has a sink. The caller holds the lock.
func (p *process) watchBuffer() {
	b := p.buffer
	if b == nil || p.sink == nil {
		return
	}
	_ = p.stdout.raw.Control(func(fd uintptr) { // A restored pipe has a new inode.
		var pipe unix.Stat_t
		if unix.Fstat(int(fd), &pipe) == nil {
			b.word(pipeWord).Store(int64(pipe.Ino))
		}
	})
	if b.timer == nil {
		b.timer = time.AfterFunc(bufferEvery, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.passBuffer()
			p.watchBuffer()
		})
	}
	b.timer.Reset(bufferEvery)
}

// passBuffer moves what is new in the buffer to the sink. The caller holds the lock.
func (p *process) passBuffer() {
	if p.buffer == nil {
		return
	}
	if data := p.buffer.take(); len(data) > 0 && p.sink != nil {
		p.sink(pb.Event_STDOUT, data)
	}
}

func (p *process) closeBuffer() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b := p.buffer; b != nil {
		p.passBuffer()
		_, _ = unix.Munmap(b.memory), unix.Close(b.fd)
	}
	p.buffer, p.closed = nil, true
}
