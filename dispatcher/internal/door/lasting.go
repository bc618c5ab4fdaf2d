package door

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
)

// Lasting keeps sessions in the store, and starts others from there. Each
// method validates its request. Another tenant's session or snapshot gets the
// very refusal that an unknown id gets.
//
// Clients repeat any call that is refused with schema.CodeQueueFull, so such a
// refusal must leave nothing done.
type Lasting interface {
	// PauseSession and ResumeSession succeed, and change nothing, if the
	// session is in that state already. Both set MemoryKept.
	PauseSession(ctx context.Context, id string, req schema.PauseRequest) (schema.Session, error)
	ResumeSession(ctx context.Context, id string) (schema.Session, error)
	SnapshotSession(ctx context.Context, id string, req schema.SnapshotRequest) (schema.Snapshot, error)
	// ForkSession makes all of the copies, or none.
	ForkSession(ctx context.Context, id string, req schema.ForkRequest) ([]schema.Session, error)
	// ForkAs is ForkSession, but lets adjust change the metadata and the lifetimes of each copy.
	ForkAs(ctx context.Context, id string, req schema.ForkRequest, adjust func(*schema.SessionRequest)) ([]schema.Session, error)
	// RollbackSession keeps the session's id. If it fails, the session is as it was.
	RollbackSession(ctx context.Context, id string, req schema.RollbackRequest) (schema.Session, error)

	// ListSnapshots returns those that callers took, oldest first.
	ListSnapshots(ctx context.Context) ([]schema.Snapshot, error)
	GetSnapshot(ctx context.Context, id string) (schema.Snapshot, error)
	// DeleteSnapshot does no harm to the sessions that started from it.
	DeleteSnapshot(ctx context.Context, id string) error
}
