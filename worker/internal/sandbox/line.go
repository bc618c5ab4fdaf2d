package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/yamux"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Line carries connections to an agent over a byte stream that cannot be opened again.
type Line struct{ session *yamux.Session }

// NewLine takes over the stream.
func NewLine(stream io.ReadWriteCloser) Line {
	session, _ := pb.DialLine(stream) // only a bad configuration fails
	return Line{session}
}

// ResumeLine is NewLine for a restored sandbox. If it fails, it has closed the stream.
func ResumeLine(ctx context.Context, stream io.ReadWriteCloser) (Line, error) {
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	if err := pb.RestartLine(stream); !stop() || err != nil {
		_ = stream.Close()
		return Line{}, fmt.Errorf("reach the restored sandbox: %w", cmp.Or(ctx.Err(), err))
	}
	return NewLine(stream), nil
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
func (l Line) Dial(context.Context) (io.ReadWriteCloser, error) {
	stream, err := l.session.OpenStream()
	if err != nil {
		return nil, err
	}
	return pb.Connection(stream), nil
}

// Close closes the stream, which ends an agent that is process 1.
func (l Line) Close() error { return l.session.Close() }
