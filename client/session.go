package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Session is a sandbox that keeps variables and files between cells. Its paths
// are absolute, or start at the home folder.
type Session struct {
	client  *Client
	id      string
	user    schema.User
	created *schema.Session
}

// CreateSession starts a session. It lasts until Delete or one of its lifetimes.
func (c *Client) CreateSession(ctx context.Context, req schema.SessionRequest) (*Session, error) {
	created, err := askWith[schema.Session](ctx, c, call{op: wire.OpSessionCreate, repeatable: req.IdempotencyKey != ""}, req)
	if err != nil {
		return nil, err
	}
	return &Session{client: c, id: created.ID, created: &created}, nil
}

// Session returns an existing session, without asking the fleet about it.
func (c *Client) Session(id string) *Session { return &Session{client: c, id: id} }

// Sessions lists the tenant's sessions, running and paused.
func (c *Client) Sessions(ctx context.Context) ([]schema.Session, error) {
	return c.FindSessions(ctx, nil)
}

// FindSessions lists the sessions that have all of the labels.
func (c *Client) FindSessions(ctx context.Context, labels map[string]string) ([]schema.Session, error) {
	list, err := ask[wire.SessionList](ctx, c, call{op: wire.OpSessionList, query: wire.Query{Tenant: c.tenant, Labels: labels}, repeatable: true})
	return list.Sessions, err
}

// ID returns the id by which any client of the tenant finds the session.
func (s *Session) ID() string { return s.id }

// Created returns the session as CreateSession or Fork described it, which says
// whether it started with its memory. Of any other it has only the id.
func (s *Session) Created() schema.Session { return *cmp.Or(s.created, &schema.Session{ID: s.id}) }

// As returns the same session for another user, whose rights its file calls
// have, and those of its cells that name no user.
func (s *Session) As(user schema.User) *Session {
	return &Session{client: s.client, id: s.id, user: user, created: s.created}
}

// Run runs one cell. If ctx ends first, the cell is interrupted.
func (s *Session) Run(ctx context.Context, req schema.Request) (schema.Result, error) {
	return s.Stream(ctx, req, nil)
}

// Stream is Run that also passes the cell's events to emit as they happen.
func (s *Session) Stream(ctx context.Context, req schema.Request, emit func(schema.Event)) (schema.Result, error) {
	req.User = cmp.Or(req.User, s.user)
	return s.client.send(ctx, call{op: wire.OpSessionExec, id: s.id, emit: emit}, req)
}

// Info describes the session.
func (s *Session) Info(ctx context.Context) (schema.Session, error) {
	return ask[schema.Session](ctx, s.client, call{op: wire.OpSessionGet, id: s.id, repeatable: true})
}

// Extend sets the lifetimes that are not zero, counting from now.
func (s *Session) Extend(ctx context.Context, to schema.Lifetimes) (schema.Session, error) {
	return askWith[schema.Session](ctx, s.client, call{op: wire.OpSessionExtend, id: s.id, repeatable: true}, to)
}

// SetEgress replaces the rules that narrow the session's network.
func (s *Session) SetEgress(ctx context.Context, to schema.Egress) (schema.Session, error) {
	return askWith[schema.Session](ctx, s.client, call{op: wire.OpSessionEgress, id: s.id, repeatable: true}, to)
}

// Usage takes a sample of what the session uses, and returns it after those of earlier calls.
func (s *Session) Usage(ctx context.Context) ([]schema.Sample, error) {
	list, err := ask[wire.SampleList](ctx, s.client, call{op: wire.OpSessionUsage, id: s.id, repeatable: true})
	return list.Samples, err
}

// Contexts lists the session's interpreters.
func (s *Session) Contexts(ctx context.Context) ([]schema.Context, error) {
	list, err := ask[wire.ContextList](ctx, s.client, call{op: wire.OpContextList, id: s.id, repeatable: true})
	return list.Contexts, err
}

// DeleteContext ends an interpreter and its variables. An empty name is that of cells which name none.
func (s *Session) DeleteContext(ctx context.Context, name string) error {
	_, err := s.client.do(ctx, call{op: wire.OpContextDelete, id: s.id, item: item{Context: cmp.Or(name, schema.DefaultContext)}})
	return err
}

// Delete ends the session and destroys its sandbox.
func (s *Session) Delete(ctx context.Context) error {
	_, err := s.client.do(ctx, call{op: wire.OpSessionDelete, id: s.id})
	return err
}

// Upload streams content into a file, making its folders. The file is replaced
// only once all of content has arrived.
func (s *Session) Upload(ctx context.Context, path string, content io.Reader) (schema.FileInfo, error) {
	return s.UploadWith(ctx, path, schema.FileOptions{}, content)
}

// UploadWith is Upload, with a mode or metadata for the file.
func (s *Session) UploadWith(ctx context.Context, path string, with schema.FileOptions, content io.Reader) (schema.FileInfo, error) {
	if err := with.Validate(); err != nil {
		return schema.FileInfo{}, err
	}
	return ask[schema.FileInfo](ctx, s.client, call{op: wire.OpSessionWrite, id: s.id, path: path, user: s.user, file: with, content: content})
}

// Download streams a file to w. After an error, w may hold a part of it.
func (s *Session) Download(ctx context.Context, path string, w io.Writer) error {
	return s.client.transport.read(ctx, call{op: wire.OpSessionRead, id: s.id, path: path, user: s.user}, schema.FileRegular, w)
}

// List returns the entries of a folder. An empty path is the home folder.
func (s *Session) List(ctx context.Context, path string) ([]schema.FileInfo, error) {
	var data bytes.Buffer
	if err := s.client.transport.read(ctx, call{op: wire.OpSessionRead, id: s.id, path: path, user: s.user}, schema.FileFolder, &data); err != nil {
		return nil, err
	}
	var listing wire.Listing
	err := json.Unmarshal(data.Bytes(), &listing)
	return listing.Entries, err
}

// Remove deletes a file, or a folder with all that it holds.
func (s *Session) Remove(ctx context.Context, path string) error {
	_, err := s.client.do(ctx, call{op: wire.OpSessionRemove, id: s.id, path: path, user: s.user})
	return err
}

// checkType refuses an answer that is a folder where a file was wanted, or the reverse.
func checkType(path string, headers map[string][]string, want schema.FileType) error {
	if got := wire.Header(headers, wire.HeaderFileType); got != string(want) {
		return wire.Invalid("path", "%q is a %s, not a %s; download files and list folders", path, got, want)
	}
	return nil
}
