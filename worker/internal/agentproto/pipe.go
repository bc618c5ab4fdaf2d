package agentproto

import (
	"bytes"
	"io"
	"sync"
)

// Pipe returns the ends of a connection within one process. Unlike net.Pipe it has no writer wait for
// the reader, which would double the switches between goroutines. The windows of yamux bound what it holds.
func Pipe() (host, agent io.ReadWriteCloser) {
	there, back := newFlow(), newFlow()
	return pipeEnd{back, there}, pipeEnd{there, back}
}

type pipeEnd struct{ in, out *flow }

// flow is one direction of a Pipe.
type flow struct {
	changed *sync.Cond
	held    bytes.Buffer
	closed  bool
}

func newFlow() *flow { return &flow{changed: sync.NewCond(&sync.Mutex{})} }

func (p pipeEnd) Read(into []byte) (int, error) {
	p.in.changed.L.Lock()
	defer p.in.changed.L.Unlock()
	for p.in.held.Len() == 0 && !p.in.closed {
		p.in.changed.Wait()
	}
	return p.in.held.Read(into)
}

func (p pipeEnd) Write(data []byte) (int, error) {
	p.out.changed.L.Lock()
	defer p.out.changed.L.Unlock()
	if p.out.closed {
		return 0, io.ErrClosedPipe
	}
	p.out.changed.Broadcast()
	return p.out.held.Write(data)
}

func (p pipeEnd) Close() error {
	for _, f := range []*flow{p.in, p.out} {
		f.changed.L.Lock()
		f.closed = true
		f.changed.L.Unlock()
		f.changed.Broadcast()
	}
	return nil
}
