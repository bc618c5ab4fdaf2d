package httpapi

import (
	"net/http"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func pauseSession(c *call) error {
	req, err := parseBody(c, schema.ParsePause)
	if err != nil {
		return err
	}
	paused, err := c.tenant.PauseSession(c.ctx(), c.id(), req)
	return c.answer(http.StatusOK, paused, err)
}

func resumeSession(c *call) error {
	if _, err := parseBody(c, func(body []byte) (none struct{}, _ error) { return none, schema.Unmarshal(body, &none) }); err != nil {
		return err
	}
	resumed, err := c.tenant.ResumeSession(c.ctx(), c.id())
	return c.answer(http.StatusOK, resumed, err)
}

func snapshotSession(c *call) error {
	req, err := parseBody(c, schema.ParseSnapshotRequest)
	if err != nil {
		return err
	}
	taken, err := c.tenant.SnapshotSession(c.ctx(), c.id(), req)
	if err == nil {
		c.w.Header().Set("Location", "/v1/snapshots/"+taken.ID)
	}
	return c.answer(http.StatusCreated, taken, err)
}

func forkSession(c *call) error {
	req, err := parseBody(c, schema.ParseFork)
	if err != nil {
		return err
	}
	forks, err := c.tenant.ForkSession(c.ctx(), c.id(), req)
	return c.answer(http.StatusCreated, wire.SessionList{Sessions: forks}, err)
}

func rollbackSession(c *call) error {
	req, err := parseBody(c, schema.ParseRollback)
	if err != nil {
		return err
	}
	rolled, err := c.tenant.RollbackSession(c.ctx(), c.id(), req)
	return c.answer(http.StatusOK, rolled, err)
}

func listSnapshots(c *call) error {
	snapshots, err := c.tenant.ListSnapshots(c.ctx())
	return c.answer(http.StatusOK, wire.SnapshotList{Snapshots: append([]schema.Snapshot{}, snapshots...)}, err)
}

func getSnapshot(c *call) error {
	found, err := c.tenant.GetSnapshot(c.ctx(), c.id())
	return c.answer(http.StatusOK, found, err)
}

func deleteSnapshot(c *call) error {
	return c.done(c.tenant.DeleteSnapshot(c.ctx(), c.id()))
}
