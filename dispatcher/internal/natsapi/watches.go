package natsapi

import (
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func createWatch(c *call, body struct {
	wire.Target
	schema.WatchRequest
}) (any, error) {
	return c.tenant.Session(body.ID).Watch(c.ctx, body.WatchRequest)
}

func readChanges(c *call, body struct {
	wire.WatchTarget
	schema.Reading
}) (any, error) {
	return c.tenant.Session(body.ID).Changes(c.ctx, body.Watch, body.Reading)
}

func deleteWatch(c *call, body wire.WatchTarget) (any, error) {
	return struct{}{}, c.tenant.Session(body.ID).Unwatch(c.ctx, body.Watch)
}
