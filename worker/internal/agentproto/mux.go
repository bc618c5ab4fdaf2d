package agentproto

import (
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"
)

// Mux is one end of a connection to an agent, which carries any number of streams.
// Closing a stream ends only its own direction, and a deadline ends only waits.
type Mux interface {
	Open() (net.Conn, error)
	Accept() (net.Conn, error)
	Close() error
	IsClosed() bool
	CloseChan() <-chan struct{}
}

const acceptBacklog = 64

// HostSession takes over the host's end of a connection.
func HostSession(conn io.ReadWriteCloser) *yamux.Session {
	session, _ := yamux.Client(&wholeFrames{ReadWriteCloser: conn}, muxConfig()) // only a bad configuration fails
	return session
}

// hostLine is HostSession for a line. Its last connection is closed as the sandbox dies, so the
// peer never confirms that, and a timeout would keep the whole session in memory until it passed.
func hostLine(line io.ReadWriteCloser) *yamux.Session {
	config := muxConfig()
	config.StreamCloseTimeout = 0
	session, _ := yamux.Client(&wholeFrames{ReadWriteCloser: line}, config) // likewise
	return session
}

// AgentSession takes over the other end of either.
func AgentSession(conn io.ReadWriteCloser) *yamux.Session {
	session, _ := yamux.Server(&wholeFrames{ReadWriteCloser: conn}, muxConfig()) // likewise
	return session
}

func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	config.AcceptBacklog = acceptBacklog
	config.MaxStreamWindowSize = WindowBytes
	config.LogOutput = io.Discard
	// Deadlines are the engine's. These only free what a dead peer holds.
	config.ConnectionWriteTimeout = 10 * time.Minute
	config.StreamOpenTimeout = 0
	config.StreamCloseTimeout = 5 * time.Minute
	return config
}

// A yamux header has its type in its second byte, and ends with the length of the data that follows.
const (
	headerBytes = 12
	typeData    = 0
	// joinedBytes is the largest frame that is worth a copy.
	joinedBytes = 4 << 10
)

// wholeFrames joins a small frame's header and data, which yamux writes apart. Each write
// wakes the peer, and a connection within a line would take four for one message.
type wholeFrames struct {
	io.ReadWriteCloser
	// dataNext is set after a header that has data, and held is that header if it is still to be written.
	dataNext bool
	held     []byte
}

func (w *wholeFrames) Write(part []byte) (int, error) {
	if w.dataNext = !w.dataNext && len(part) == headerBytes && part[1] == typeData && dataBytes(part) > 0; w.dataNext && dataBytes(part) <= joinedBytes {
		w.held = append(w.held, part...)
		return len(part), nil
	}
	if len(w.held) == 0 {
		return w.ReadWriteCloser.Write(part)
	}
	frame := append(w.held, part...) //nolint:gocritic // held keeps the room
	w.held = frame[:0]
	n, err := w.ReadWriteCloser.Write(frame)
	return max(n-headerBytes, 0), err
}

func dataBytes(header []byte) uint32 { return binary.BigEndian.Uint32(header[headerBytes-4:]) }
