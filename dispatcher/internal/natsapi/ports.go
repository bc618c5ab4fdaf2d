package natsapi

import (
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

type portTarget struct {
	wire.Target
	schema.PortRequest
}

func port(c *call, body portTarget) (any, error) {
	return c.tenant.Port(c.ctx, body.ID, body.PortRequest)
}

func connect(c *call, body portTarget) (any, error) {
	return c.tenant.Session(body.ID).Connect(c.ctx, body.Port)
}

func send(c *call, body struct {
	wire.ConnectionTarget
	schema.Sending
}) (any, error) {
	return struct{}{}, c.tenant.Session(body.ID).Send(c.ctx, body.Connection, body.Sending)
}

func receive(c *call, body struct {
	wire.ConnectionTarget
	schema.Reading
}) (any, error) {
	return c.tenant.Session(body.ID).Receive(c.ctx, body.Connection, body.Reading)
}

func disconnect(c *call, body wire.ConnectionTarget) (any, error) {
	return struct{}{}, c.tenant.Session(body.ID).Disconnect(c.ctx, body.Connection)
}
