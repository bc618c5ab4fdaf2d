package agentproto

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
)

// eachMux gives a test both ends of a stream, on each kind of Mux, since callers cannot tell them apart.
func eachMux(t *testing.T, test func(t *testing.T, host Mux, ours, theirs net.Conn)) {
	for name, connect := range map[string]func() (Mux, Mux){
		"local": Local,
		"yamux": func() (Mux, Mux) {
			host, agent := net.Pipe()
			return HostSession(host), AgentSession(agent)
		},
	} {
		t.Run(name, func(t *testing.T) {
			host, agent := connect()
			defer host.Close()
			defer agent.Close()
			ours, err1 := host.Open()
			theirs, err2 := agent.Accept()
			if err := errors.Join(err1, err2); err != nil {
				t.Fatal(err)
			}
			test(t, host, ours, theirs)
		})
	}
}

func TestClosingAStreamEndsOneDirection(t *testing.T) {
	eachMux(t, func(t *testing.T, _ Mux, ours, theirs net.Conn) {
		sent := bytes.Repeat([]byte("0123456"), WindowBytes)
		go func() {
			_, _ = ours.Write(sent)
			_ = ours.Close()
		}()
		if got, err := io.ReadAll(theirs); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("read %d of %d bytes: %v", len(got), len(sent), err)
		}
		_, _ = io.WriteString(theirs, "back")
		_ = theirs.Close()
		if got, err := io.ReadAll(ours); err != nil || string(got) != "back" {
			t.Errorf("read %q: %v", got, err)
		}
	})
}

func TestAStreamHoldsOneWindowAndADeadlineEndsItsWaits(t *testing.T) {
	eachMux(t, func(t *testing.T, _ Mux, ours, _ net.Conn) {
		go ours.SetDeadline(LongAgo) //nolint:errcheck // it cannot fail
		_, err := ours.Read(make([]byte, 1))
		if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
			t.Errorf("a read ended with %v", err)
		}
		if n, err := ours.Write(make([]byte, 2*WindowBytes)); n > WindowBytes || err == nil {
			t.Errorf("wrote %d bytes that nobody reads: %v", n, err)
		}
	})
}

func TestClosingAConnectionEndsItsStreams(t *testing.T) {
	eachMux(t, func(t *testing.T, host Mux, ours, theirs net.Conn) {
		go host.Close()
		if _, err := theirs.Read(make([]byte, 1)); err == nil {
			t.Error("read from a closed connection")
		}
		<-host.CloseChan()
		if _, err := ours.Write(make([]byte, 2*WindowBytes)); err == nil {
			t.Error("wrote to a closed connection")
		}
		if _, err := host.Open(); err == nil || !host.IsClosed() {
			t.Error("opened a stream on a closed connection")
		}
	})
}
