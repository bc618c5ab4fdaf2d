package natsapi

import (
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func pauseSession(c *call) (any, error) {
	body, err := decode[struct {
		wire.Target
		schema.PauseRequest
	}](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.PauseSession(c.ctx, body.ID, body.PauseRequest)
}

func resumeSession(c *call) (any, error) {
	body, err := decode[wire.Target](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.ResumeSession(c.ctx, body.ID)
}

func snapshotSession(c *call) (any, error) {
	body, err := decode[struct {
		wire.Target
		schema.SnapshotRequest
	}](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.SnapshotSession(c.ctx, body.ID, body.SnapshotRequest)
}

func forkSession(c *call) (any, error) {
	body, err := decode[struct {
		wire.Target
		schema.ForkRequest
	}](c)
	if err != nil {
		return nil, err
	}
	forks, err := c.tenant.ForkSession(c.ctx, body.ID, body.ForkRequest)
	answer := wire.SessionList{Sessions: forks}
	// The forks exist by now, so their ids must reach the caller.
	if data, _ := wire.Marshal(answer); len(data) > c.room() {
		for i := range forks {
			forks[i].Metadata, forks[i].Labels = nil, nil
		}
	}
	return answer, err
}

func rollbackSession(c *call) (any, error) {
	body, err := decode[struct {
		wire.Target
		schema.RollbackRequest
	}](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.RollbackSession(c.ctx, body.ID, body.RollbackRequest)
}

func listSnapshots(c *call) (any, error) {
	if err := c.listing(); err != nil {
		return nil, err
	}
	snapshots, err := c.tenant.ListSnapshots(c.ctx)
	return wire.SnapshotList{Snapshots: append([]schema.Snapshot{}, snapshots...)}, err
}

func getSnapshot(c *call) (any, error) {
	body, err := decode[wire.Target](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.GetSnapshot(c.ctx, body.ID)
}

func deleteSnapshot(c *call) (any, error) {
	body, err := decode[wire.Target](c)
	if err != nil {
		return nil, err
	}
	return struct{}{}, c.tenant.DeleteSnapshot(c.ctx, body.ID)
}
