package budget

import (
	"context"
	"fmt"
	"os"
)

// spoolMemory is the most that a Spool holds in memory.
const spoolMemory = 1 << 20

// Spool holds bytes whose source must not be kept waiting, such as a program under its clock.
// They go to a file once they are many, or the budget has no room.
type Spool struct {
	claim  *Claim
	memory []byte
	file   *os.File
	size   int64
	err    error
}

// Spool returns an empty one, which must be closed. That of a nil claim never uses a file.
func (c *Claim) Spool() *Spool { return &Spool{claim: c} }

// Len is the number of bytes.
func (s *Spool) Len() int64 { return s.size }

// Write appends.
func (s *Spool) Write(p []byte) (int, error) { return s.WriteAt(p, s.size) }

// WriteAt overwrites or appends. After a failure, every call fails.
func (s *Spool) WriteAt(p []byte, offset int64) (int, error) {
	end := max(offset+int64(len(p)), s.size)
	if s.err == nil && s.file == nil && end > s.size && s.claim != nil && (end > spoolMemory || !s.claim.Try(end-s.size)) {
		s.err = s.spill()
	}
	switch {
	case s.err != nil:
	case s.file != nil:
		_, s.err = s.file.WriteAt(p, offset)
	default:
		s.memory = append(s.memory, p[copy(s.memory[offset:], p):]...)
	}
	if s.size = end; s.err != nil {
		return 0, s.failure()
	}
	return len(p), nil
}

func (s *Spool) failure() error { return fmt.Errorf("keep output on the worker's disk: %w", s.err) }

func (s *Spool) spill() (err error) {
	if s.file, err = os.CreateTemp(s.claim.budget.spoolDir, "spool-"); err != nil {
		return err
	}
	if err = os.Remove(s.file.Name()); err == nil {
		_, err = s.file.Write(s.memory)
	}
	s.claim.Give(int64(len(s.memory)))
	s.memory = nil
	return err
}

// ReadAt fills p.
func (s *Spool) ReadAt(p []byte, offset int64) (int, error) {
	switch {
	case s.err != nil:
		return 0, s.failure()
	case s.file != nil:
		return s.file.ReadAt(p, offset)
	}
	return copy(p, s.memory[offset:]), nil
}

// Bytes waits for room, and returns a copy that stays on the claim.
func (s *Spool) Bytes(ctx context.Context) ([]byte, error) {
	if err := s.claim.Take(ctx, s.size); err != nil {
		return nil, err
	}
	all := make([]byte, s.size)
	_, err := s.ReadAt(all, 0)
	return all, err
}

// Close frees the bytes.
func (s *Spool) Close() {
	if len(s.memory) > 0 {
		s.claim.Give(int64(len(s.memory)))
	}
	if s.memory = nil; s.file != nil {
		_ = s.file.Close() // Nothing in it is wanted.
	}
}
