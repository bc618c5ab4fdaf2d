package agentproto

import (
	"bytes"
	"io"
	"net"
	"testing"
)

// recorded is a connection that reads back what was written to it.
type recorded struct {
	net.Conn
	wire *bytes.Buffer
}

func (r recorded) Read(into []byte) (int, error)  { return r.wire.Read(into) }
func (r recorded) Write(data []byte) (int, error) { return r.wire.Write(data) }

func FuzzBlob(f *testing.F) {
	f.Add([]byte("content"), 3)
	f.Add(make([]byte, ChunkBytes+1), 0)
	f.Fuzz(func(t *testing.T, content []byte, cut int) {
		var wire bytes.Buffer
		stream := NewStream(recorded{wire: &wire})
		if err := stream.SendBlob(bytes.NewReader(content)); err != nil {
			t.Fatal(err)
		}
		whole := cut <= 0 || cut > wire.Len()
		if !whole {
			wire.Truncate(wire.Len() - cut)
		}
		got, err := io.ReadAll(stream.ReadBlob())
		if whole != (err == nil) || whole && !bytes.Equal(got, content) {
			t.Errorf("cut %d: read %d of %d bytes, with error %v", cut, len(got), len(content), err)
		}
	})
}
