package client

import (
	"context"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Pause puts the session in the fleet's store and frees its sandbox. The next
// cell or file call resumes it. The answer says whether its memory was kept.
func (s *Session) Pause(ctx context.Context, req schema.PauseRequest) (schema.Session, error) {
	return askWith[schema.Session](ctx, s.client, call{op: wire.OpSessionPause, id: s.id, repeatable: true}, req)
}

// Resume gives a paused session a sandbox again, on any worker.
func (s *Session) Resume(ctx context.Context) (schema.Session, error) {
	return ask[schema.Session](ctx, s.client, call{op: wire.OpSessionResume, id: s.id, repeatable: true})
}

// Snapshot saves the session, which runs on. Like Fork and Rollback, it is
// repeated only if it surely did nothing.
func (s *Session) Snapshot(ctx context.Context, req schema.SnapshotRequest) (schema.Snapshot, error) {
	if !utf8.ValidString(req.Name) {
		return schema.Snapshot{}, wire.Invalid("name", "name is not valid UTF-8")
	}
	return askWith[schema.Snapshot](ctx, s.client, call{op: wire.OpSessionSnapshot, id: s.id}, req)
}

// Fork makes copies of the session, all or none, and the session runs on. Each
// copy lasts until its own Delete, and has the user that As gave s.
func (s *Session) Fork(ctx context.Context, req schema.ForkRequest) ([]*Session, error) {
	list, err := askWith[wire.SessionList](ctx, s.client, call{op: wire.OpSessionFork, id: s.id}, req)
	if err != nil {
		return nil, err
	}
	forks := make([]*Session, len(list.Sessions))
	for i, created := range list.Sessions {
		forks[i] = &Session{client: s.client, id: created.ID, user: s.user, created: &created}
	}
	return forks, nil
}

// Rollback takes the session back to the snapshot with that id.
func (s *Session) Rollback(ctx context.Context, snapshot string) (schema.Session, error) {
	return askWith[schema.Session](ctx, s.client, call{op: wire.OpSessionRollback, id: s.id}, schema.RollbackRequest{Snapshot: snapshot})
}

// Snapshots lists the tenant's snapshots, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]schema.Snapshot, error) {
	list, err := ask[wire.SnapshotList](ctx, c, call{op: wire.OpSnapshotList, query: wire.Query{Tenant: c.tenant}, repeatable: true})
	return list.Snapshots, err
}

// Snapshot describes a snapshot.
func (c *Client) Snapshot(ctx context.Context, id string) (schema.Snapshot, error) {
	return ask[schema.Snapshot](ctx, c, call{op: wire.OpSnapshotGet, id: id, repeatable: true})
}

// DeleteSnapshot deletes a snapshot. Sessions that started from it go on.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	_, err := c.do(ctx, call{op: wire.OpSnapshotDelete, id: id})
	return err
}
