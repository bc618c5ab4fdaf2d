package engine

import (
	"context"
	"io"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
)

// sessionFiles implements session.Files.
type sessionFiles struct {
	box   *box
	files agentclient.Files
}

// check fails once the sandbox has gone.
func (s sessionFiles) check() error {
	if failed := s.box.failure(); failed != nil {
		return schema.Errorf(schema.CodeSessionLost, "the session's sandbox has ended: %v", failed)
	}
	if s.box.alive() {
		return nil
	}
	return schema.Errorf(schema.CodeSessionLost, "the session's sandbox has ended; create a new session")
}

// explain blames a failure on the sandbox's end, if it has ended.
func (s sessionFiles) explain(err error) error {
	if lost := s.check(); lost != nil && (err != nil || s.box.failure() != nil) {
		return lost
	}
	return err
}

func (s sessionFiles) Write(ctx context.Context, path string, content io.Reader) (schema.FileInfo, error) {
	s.box.changes.touch()
	info, err := s.files.Write(ctx, path, content)
	return info, s.explain(err)
}

func (s sessionFiles) WriteWith(ctx context.Context, path string, with schema.FileOptions, content io.Reader) (schema.FileInfo, error) {
	s.box.changes.touch()
	info, err := s.files.WriteWith(ctx, path, with, content)
	return info, s.explain(err)
}

func (s sessionFiles) Read(ctx context.Context, path string, offset, length int64, w io.Writer) error {
	return s.explain(s.files.Read(ctx, path, offset, length, w))
}

func (s sessionFiles) Stat(ctx context.Context, path string) (schema.FileInfo, error) {
	info, err := s.files.Stat(ctx, path)
	return info, s.explain(err)
}

func (s sessionFiles) List(ctx context.Context, path string) ([]schema.FileInfo, error) {
	entries, err := s.files.List(ctx, path)
	return entries, s.explain(err)
}

func (s sessionFiles) Mkdir(ctx context.Context, path string) error {
	s.box.changes.touch()
	return s.explain(s.files.Mkdir(ctx, path))
}

func (s sessionFiles) Rename(ctx context.Context, from, to string) error {
	s.box.changes.touch()
	return s.explain(s.files.Rename(ctx, from, to))
}

func (s sessionFiles) Remove(ctx context.Context, path string) error {
	s.box.changes.touch()
	return s.explain(s.files.Remove(ctx, path))
}

func (s sessionFiles) As(user schema.User) session.Files {
	return sessionFiles{s.box, s.box.agent.Files(user)}
}
