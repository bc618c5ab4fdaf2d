package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Line carries connections to an agent over a byte stream that cannot be opened again.
type Line struct {
	session *yamux.Session
	mark    pb.Mark
}

const linePart = "line"

// NewLine takes over the stream.
func NewLine(stream io.ReadWriteCloser) Line {
	session, mark := pb.DialLine(stream)
	return Line{session, mark}
}

// SaveLine adds what ResumeLine needs to a snapshot that has memory.
func (l Line) SaveLine(ctx context.Context, to snapshot.Sink) error {
	return to.Put(ctx, linePart, bytes.NewReader(l.mark[:]))
}

// ResumeLine is NewLine for a restored sandbox. If it fails, it has closed the stream.
func ResumeLine(ctx context.Context, stream io.ReadWriteCloser, from snapshot.Source) (l Line, err error) {
	part, err := from.Open(ctx, linePart)
	if err == nil {
		defer part.Close()
		_, err = io.ReadFull(part, l.mark[:])
	}
	if err != nil {
		_ = stream.Close()
		return Line{}, fmt.Errorf("reach the restored sandbox: %w", cmp.Or(ctx.Err(), err))
	}
	return l.Again(ctx, stream)
}

// Again is ResumeLine for a copy of the sandbox that this line led to.
func (l Line) Again(ctx context.Context, stream io.ReadWriteCloser) (Line, error) {
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	session, err := pb.RestartLine(stream, l.mark)
	if !stop() || err != nil {
		_ = stream.Close()
		return Line{}, fmt.Errorf("reach the restored sandbox: %w", cmp.Or(ctx.Err(), err))
	}
	return Line{session, l.mark}, nil
}

// Await returns once the far end answers. If it ends instead, the error quotes its standard error.
func (l Line) Await(ctx context.Context, stderr *os.File) error {
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	if _, err := l.session.Ping(); err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("the agent ended as it started: %s", LastWords(stderr)))
}

// LastWords returns the start of what a process that has ended wrote to a pipe.
func LastWords(stderr *os.File) string {
	_ = stderr.SetReadDeadline(time.Now().Add(time.Second))
	words, _ := io.ReadAll(io.LimitReader(stderr, 2<<10))
	return cmp.Or(strings.TrimSpace(string(words)), "it gave no reason")
}

// Dial implements that part of Sandbox.
func (l Line) Dial(context.Context) (pb.Mux, error) {
	conn, err := l.Connect()
	if err != nil {
		return nil, err
	}
	return pb.HostSession(conn), nil
}

// Connect returns a new connection as plain bytes.
func (l Line) Connect() (io.ReadWriteCloser, error) {
	stream, err := l.session.OpenStream()
	if err != nil {
		return nil, err
	}
	return pb.Connection(stream), nil
}

// Close closes the stream, which ends an agent that is process 1.
func (l Line) Close() error {
	if l.session == nil {
		return nil
	}
	return l.session.Close()
}

// Streams makes the pipes of an agent's standard input, output and error.
func Streams() (ours [3]*os.File, theirs []*os.File, err error) {
	for i := range ours {
		read, write, err := os.Pipe()
		if err != nil {
			for _, file := range append(theirs, ours[:i]...) {
				_ = file.Close()
			}
			return ours, nil, err
		}
		if i == 0 {
			read, write = write, read
		}
		ours[i], theirs = read, append(theirs, write)
	}
	return ours, theirs, nil
}
