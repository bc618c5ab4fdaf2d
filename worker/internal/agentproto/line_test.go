package agentproto

import (
	"io"
	"os"
	"runtime"
	"testing"
	"weak"
)

func TestALineStartsAgainInTheMiddleOfAFrame(t *testing.T) {
	farIn, hostOut, _ := os.Pipe()
	hostIn, farOut, _ := os.Pipe()
	host := Pipes{hostIn, hostOut}
	listener := ListenLine(Pipes{farIn, farOut})
	go func() {
		for stream, err := listener.AcceptStream(); err == nil; stream, err = listener.AcceptStream() {
			go io.Copy(stream, stream) //nolint:errcheck // the test reads the copy
		}
	}()
	mark := Mark{1, 2, 3, 31: 4}
	_, _ = host.Write(mark[:])
	// A stream is opened, which the far end answers, and 3 of 100 bytes are sent on it.
	if _, err := host.Write([]byte{0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 100, 1, 2, 3}); err != nil {
		t.Fatal(err)
	}
	session, err := RestartLine(host, mark)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	stream, err := session.OpenStream()
	if err != nil {
		t.Fatal(err)
	}
	_, _ = stream.Write([]byte("new"))
	echo := make([]byte, 3)
	if _, err := io.ReadFull(stream, echo); err != nil || string(echo) != "new" {
		t.Errorf("got %q, %v", echo, err)
	}
}

func TestLinesShareNoMark(t *testing.T) {
	marks := map[Mark]bool{}
	for range 2 {
		in, out, _ := os.Pipe()
		session, mark := DialLine(Pipes{in, out})
		marks[mark] = true
		session.Close()
	}
	if len(marks) != 2 {
		t.Error("what a program learnt of one line would restart another")
	}
}

func TestAClosedLineIsFreedThoughItsPeerNeverAnswered(t *testing.T) {
	hostIn, farOut, _ := os.Pipe()
	farIn, hostOut, _ := os.Pipe()
	defer Pipes{farIn, farOut}.Close()
	line := &Pipes{hostIn, hostOut}
	held := weak.Make(line)
	session, _ := DialLine(line)
	stream, err := session.OpenStream()
	if err != nil {
		t.Fatal(err)
	}
	stream.Close()
	session.Close()
	for tries := 0; held.Value() != nil; tries++ {
		if runtime.GC(); tries == 1000 {
			t.Fatal("something still refers to it")
		}
	}
}
