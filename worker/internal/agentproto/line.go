package agentproto

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/yamux"
)

// A line is a byte stream that cannot be opened again, such as a container's
// standard input and output or a serial port. It carries any number of
// connections, each as one stream of a yamux session of its own.
//
// The host begins a line with its Mark. In a restored sandbox, the far end is still in
// the session that was saved. The host then sends the mark again and nothing else, and the
// far end drops that session and answers with the same.

// Mark is a line's secret, so nothing that the line carries can pass for it.
type Mark [32]byte

// DialLine takes over the host's end of a new line. Open makes a connection.
func DialLine(line io.ReadWriteCloser) (*yamux.Session, Mark) {
	var mark Mark
	_, _ = rand.Read(mark[:])
	_, _ = line.Write(mark[:]) // the session will find that the line is broken
	return hostLine(line), mark
}

// RestartLine is DialLine for a restored sandbox.
func RestartLine(line io.ReadWriteCloser, mark Mark) (*yamux.Session, error) {
	if _, err := line.Write(mark[:]); err != nil {
		return nil, err
	}
	// What comes before the answer belongs to the old session.
	heard, kept := make([]byte, ChunkBytes), 0
	for {
		n, err := line.Read(heard[kept:])
		if n += kept; bytes.HasSuffix(heard[:n], mark[:]) {
			return hostLine(line), nil
		} else if err != nil {
			return nil, err
		}
		kept = copy(heard, heard[max(n-len(mark), 0):n])
	}
}

// Listener is the far end of a line.
type Listener struct {
	line    io.ReadWriteCloser
	mark    Mark
	leg     *leg
	session *yamux.Session
}

// ListenLine takes over the far end of a line.
func ListenLine(line io.ReadWriteCloser) *Listener { return &Listener{line: line} }

func (l *Listener) start() {
	l.leg = &leg{line: l.line, mark: l.mark}
	l.session = AgentSession(l.leg)
}

// AcceptStream waits for the next connection, and fails once the host has gone.
func (l *Listener) AcceptStream() (*yamux.Stream, error) {
	if l.session == nil {
		if _, err := io.ReadFull(l.line, l.mark[:]); err != nil {
			return nil, err
		}
		l.start()
	}
	for {
		stream, err := l.session.AcceptStream()
		if err == nil || !l.leg.over.Load() {
			return stream, err
		}
		l.leg.writing.Lock()
		_, err = l.line.Write(l.mark[:])
		l.leg.writing.Unlock()
		if err != nil {
			return nil, err
		}
		l.start()
	}
}

// leg is a line, up to its next mark.
type leg struct {
	line    io.ReadWriteCloser
	mark    Mark
	over    atomic.Bool
	writing sync.Mutex
}

func (l *leg) Read(into []byte) (int, error) {
	// yamux reads on after an end in the middle of a frame, and would take the next session's bytes.
	if l.over.Load() {
		return 0, io.EOF
	}
	n, err := l.line.Read(into)
	if bytes.HasSuffix(into[:n], l.mark[:]) {
		l.over.Store(true)
		return 0, io.EOF
	}
	return n, err
}

func (l *leg) Write(data []byte) (int, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.over.Load() {
		return 0, io.ErrClosedPipe
	}
	return l.line.Write(data)
}

func (l *leg) Close() error {
	if l.over.Load() {
		return nil
	}
	return l.line.Close()
}

// Connection wraps a stream of a line, whose own Close would leave a Read waiting for the peer.
func Connection(stream *yamux.Stream) io.ReadWriteCloser { return connection{stream} }

type connection struct{ *yamux.Stream }

func (c connection) Close() error {
	_ = c.SetDeadline(LongAgo)
	go c.Stream.Close() // it writes to the line, which a stuck peer may have filled
	return nil
}

// Pipes joins two pipes into a line.
type Pipes struct{ In, Out *os.File }

func (p Pipes) Read(into []byte) (int, error)  { return p.In.Read(into) }
func (p Pipes) Write(data []byte) (int, error) { return p.Out.Write(data) }
func (p Pipes) Close() error                   { return errors.Join(p.In.Close(), p.Out.Close()) }
