package agentproto

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// Local returns the ends of a connection within one process. A write wakes its reader
// directly, where yamux would pass it through two more goroutines.
func Local() (host, agent Mux) {
	c := &localConn{closed: make(chan struct{})}
	there, back := make(chan net.Conn, acceptBacklog), make(chan net.Conn, acceptBacklog)
	return localEnd{c, back, there}, localEnd{c, there, back}
}

type localConn struct {
	once   sync.Once
	closed chan struct{}
}

func (c *localConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return nil
}

func (c *localConn) CloseChan() <-chan struct{} { return c.closed }

func (c *localConn) IsClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

type localEnd struct {
	*localConn
	arriving, leaving chan net.Conn
}

func (e localEnd) Open() (net.Conn, error) {
	if e.IsClosed() {
		return nil, net.ErrClosed
	}
	there, back := newFlow(e.localConn), newFlow(e.localConn)
	select {
	case e.leaving <- localStream{there, back}:
		return localStream{back, there}, nil
	case <-e.closed:
		return nil, net.ErrClosed
	}
}

func (e localEnd) Accept() (net.Conn, error) {
	select {
	case stream := <-e.arriving:
		return stream, nil
	case <-e.closed:
		return nil, net.ErrClosed
	}
}

// flow is one direction of a stream. It holds at most WindowBytes.
type flow struct {
	conn           *localConn
	mu             sync.Mutex
	held           bytes.Buffer
	ended          bool
	reader, writer waiter
}

// waiter is one side of a flow.
type waiter struct {
	// turn makes its calls one at a time.
	turn     sync.Mutex
	wake     chan struct{}
	deadline time.Time
}

func newFlow(conn *localConn) *flow {
	return &flow{conn: conn, reader: waiter{wake: make(chan struct{}, 1)}, writer: waiter{wake: make(chan struct{}, 1)}}
}

func (w *waiter) notify() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// wait gives up the lock until something may have changed.
func (f *flow) wait(w *waiter) error {
	var due <-chan time.Time
	if !w.deadline.IsZero() {
		due = time.After(time.Until(w.deadline))
	}
	f.mu.Unlock()
	defer f.mu.Lock()
	select {
	case <-w.wake:
	case <-f.conn.closed:
	case <-due:
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (f *flow) setDeadline(w *waiter, deadline time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	w.deadline = deadline
	w.notify()
	return nil
}

type localStream struct{ in, out *flow }

func (s localStream) Read(into []byte) (int, error) {
	f := s.in
	f.reader.turn.Lock()
	defer f.reader.turn.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.held.Len() == 0 {
		if f.ended || f.conn.IsClosed() {
			return 0, io.EOF
		}
		if err := f.wait(&f.reader); err != nil {
			return 0, err
		}
	}
	f.writer.notify()
	return f.held.Read(into)
}

func (s localStream) Write(data []byte) (written int, err error) {
	f := s.out
	f.writer.turn.Lock()
	defer f.writer.turn.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	for written < len(data) && err == nil {
		if f.ended || f.conn.IsClosed() {
			return written, io.ErrClosedPipe
		}
		if room := min(WindowBytes-f.held.Len(), len(data)-written); room > 0 {
			f.held.Write(data[written : written+room])
			written += room
			f.reader.notify()
		} else {
			err = f.wait(&f.writer)
		}
	}
	return written, err
}

func (s localStream) Close() error {
	s.out.mu.Lock()
	defer s.out.mu.Unlock()
	s.out.ended = true
	s.out.reader.notify()
	s.out.writer.notify()
	return nil
}

func (s localStream) SetReadDeadline(t time.Time) error { return s.in.setDeadline(&s.in.reader, t) }

func (s localStream) SetWriteDeadline(t time.Time) error { return s.out.setDeadline(&s.out.writer, t) }

func (s localStream) SetDeadline(t time.Time) error {
	_ = s.SetReadDeadline(t)
	return s.SetWriteDeadline(t)
}

func (localStream) LocalAddr() net.Addr { return &net.UnixAddr{Net: "local"} }

func (localStream) RemoteAddr() net.Addr { return &net.UnixAddr{Net: "local"} }
