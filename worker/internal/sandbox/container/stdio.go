package container

import (
	"errors"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// stdio is the worker's end of the named pipes that a shim joins to process 1.
type stdio struct {
	pb.Pipes
	errors *os.File
	// stdinReader is never read. It lets stdin be written before the shim opens it.
	stdinReader *os.File
}

// openStdio makes the pipes, at prefix plus .in, .out and .err.
func openStdio(prefix string) (*stdio, error) {
	var err error
	open := func(suffix string, mode int) *os.File {
		if mode == os.O_RDONLY {
			err = errors.Join(err, unix.Mkfifo(prefix+suffix, 0o600))
		}
		file, failure := os.OpenFile(prefix+suffix, mode|unix.O_NONBLOCK, 0)
		err = errors.Join(err, failure)
		return file
	}
	s := &stdio{stdinReader: open(".in", os.O_RDONLY), errors: open(".err", os.O_RDONLY)}
	s.Pipes = pb.Pipes{In: open(".out", os.O_RDONLY), Out: open(".in", os.O_WRONLY)}
	if err != nil {
		return nil, errors.Join(err, s.remove())
	}
	return s, nil
}

func (s *stdio) remove() (err error) {
	for _, file := range []*os.File{s.stdinReader, s.errors, s.In, s.Out} {
		if file != nil {
			_ = file.Close() // the stream's user may have done so
			err = errors.Join(err, os.RemoveAll(file.Name()))
		}
	}
	return err
}

const headBytes = 1 << 10

// head keeps the start of what a helper process prints.
type head struct {
	mu   sync.Mutex
	text []byte
}

func (h *head) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text = append(h.text, p[:min(len(p), headBytes-len(h.text))]...)
	return len(p), nil
}

func (h *head) Reset() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text = nil
}

func (h *head) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.TrimSpace(string(h.text))
}
