package agentproto

import (
	"errors"
	"io"
	"os"

	"github.com/hashicorp/yamux"
)

// A line is a byte stream that cannot be opened again, such as a container's
// standard input and output or a serial port. It carries any number of
// connections, each as one stream of a yamux session of its own.

// DialLine takes over the host's end of a line. Open makes a connection.
func DialLine(line io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Client(line, MuxConfig())
}

// ListenLine takes over the far end of a line. Accept fails once the host has gone.
func ListenLine(line io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Server(line, MuxConfig())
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
