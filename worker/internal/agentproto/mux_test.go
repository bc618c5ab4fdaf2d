package agentproto

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
)

type counted struct {
	io.ReadWriteCloser
	writes atomic.Int64
}

func (c *counted) Write(data []byte) (int, error) {
	c.writes.Add(1)
	return c.ReadWriteCloser.Write(data)
}

func TestASmallFrameIsOneWrite(t *testing.T) {
	ours, theirs := net.Pipe()
	conn := &counted{ReadWriteCloser: ours}
	host, agent := HostSession(conn), AgentSession(theirs)
	defer host.Close()
	defer agent.Close()
	out, err := host.Open()
	if err != nil {
		t.Fatal(err)
	}
	in, err := agent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	likeAHeader := []byte{0, typeData, 0, 0, 0, 0, 0, 1, 0, 0, 0, 5}
	for _, c := range []struct {
		data   []byte
		writes int64
	}{{[]byte("x"), 1}, {likeAHeader, 1}, {bytes.Repeat([]byte("y"), joinedBytes+1), 2}, {likeAHeader, 1}} {
		before, got := conn.writes.Load(), make([]byte, len(c.data))
		if _, err = out.Write(c.data); err == nil {
			_, err = io.ReadFull(in, got)
		}
		if writes := conn.writes.Load() - before; err != nil || !bytes.Equal(got, c.data) || writes != c.writes {
			t.Errorf("%d bytes took %d writes, and came as %.20q: %v", len(c.data), writes, got, err)
		}
	}
}
