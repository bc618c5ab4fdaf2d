package snapshot

import (
	"context"
	"errors"
	"io"
	"os"
)

// stream reads rows in order, while it opens the next few in parallel.
type stream struct {
	ctx    context.Context
	cancel context.CancelFunc
	snap   *Snapshot
	// rows are yet to be opened, and ahead are yet to be read.
	rows    []ref
	ahead   []chan opened
	current io.ReadCloser
	err     error
}

type opened struct {
	content io.ReadCloser
	err     error
}

func (s *Snapshot) stream(ctx context.Context, rows []ref) *stream {
	ctx, cancel := context.WithCancel(ctx)
	return &stream{ctx: ctx, cancel: cancel, snap: s, rows: rows}
}

func (s *stream) prefetch() {
	for ; len(s.rows) > 0 && len(s.ahead) < parallel; s.rows = s.rows[1:] {
		r, result := s.rows[0], make(chan opened, 1)
		s.ahead = append(s.ahead, result)
		if r.Hole() {
			result <- opened{content: io.NopCloser(io.LimitReader(zeroReader{}, r.Size))}
			continue
		}
		go func() {
			content, err := s.snap.openChunk(s.ctx, r)
			result <- opened{content, err}
		}()
	}
}

// advance sets current or err.
func (s *stream) advance() {
	if s.prefetch(); len(s.ahead) == 0 {
		s.err = io.EOF
		return
	}
	next := <-s.ahead[0]
	s.ahead, s.current, s.err = s.ahead[1:], next.content, next.err
}

func (s *stream) Read(p []byte) (int, error) {
	for s.err == nil {
		if s.current == nil {
			s.advance()
			continue
		}
		n, err := s.current.Read(p)
		if errors.Is(err, io.EOF) {
			s.current.Close()
			s.current, err = nil, nil
		}
		if s.err = err; n > 0 || len(p) == 0 {
			return n, nil
		}
	}
	return 0, s.err
}

func (s *stream) Close() error {
	s.cancel()
	if s.current != nil {
		s.current.Close()
	}
	for _, result := range s.ahead {
		if next := <-result; next.err == nil {
			next.content.Close()
		}
	}
	s.current, s.ahead, s.err = nil, nil, os.ErrClosed
	return nil
}

type zeroReader struct{}

func (zeroReader) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
