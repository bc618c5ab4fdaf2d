package client

import (
	"cmp"
	"context"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Watch notes the changes in a session's folder, until Delete.
type Watch struct {
	ID      string
	session *Session
}

// CreateWatch starts a watch.
func (s *Session) CreateWatch(ctx context.Context, req schema.WatchRequest) (*Watch, error) {
	req.User = cmp.Or(req.User, s.user)
	made, err := askWith[schema.Watch](ctx, s.client, call{op: wire.OpWatchCreate, id: s.id}, req)
	if err != nil {
		return nil, err
	}
	return s.Watch(made.ID), nil
}

// Watch returns an existing watch, without asking the fleet about it.
func (s *Session) Watch(id string) *Watch { return &Watch{ID: id, session: s} }

// Changes returns the next of them.
func (w *Watch) Changes(ctx context.Context, from schema.Reading) (schema.Changes, error) {
	return ask[schema.Changes](ctx, w.session.client, call{
		op: wire.OpWatchChanges, id: w.session.id, item: item{Watch: w.ID}, reading: from, repeatable: from.From != schema.Unread,
	})
}

// Delete ends the watch.
func (w *Watch) Delete(ctx context.Context) error {
	_, err := w.session.client.do(ctx, call{op: wire.OpWatchDelete, id: w.session.id, item: item{Watch: w.ID}})
	return err
}
