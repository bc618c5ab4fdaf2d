package natsapi

import (
	"cmp"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func createSession(c *call) (any, error) {
	req, err := schema.ParseSessionRequest(c.body)
	if err != nil {
		return nil, err
	}
	return c.tenant.CreateSession(c.ctx, req)
}

func executeCell(c *call) (any, error) {
	body, err := decode[struct {
		wire.Target
		schema.Request
	}](c)
	if err = cmp.Or(err, body.ValidateCell()); err != nil {
		return nil, err
	}
	return c.tenant.Session(body.ID).Exec(c.ctx, body.Request, c.emitter())
}

func listSessions(c *call) (any, error) {
	filter, err := decode[struct {
		wire.SessionFilter
		tenantFilter
	}](c)
	if err = cmp.Or(err, c.reach(door.AboutList, "", filter.Tenant)); err != nil {
		return nil, err
	}
	sessions, err := c.tenant.ListSessions(c.ctx)
	return filter.Select(sessions), err
}

func getSession(c *call) (any, error) {
	body, err := decode[wire.Target](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.GetSession(c.ctx, body.ID)
}

func extendSession(c *call) (any, error) {
	body, err := decode[struct {
		wire.Target
		schema.Lifetimes
	}](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.ExtendSession(c.ctx, body.ID, body.Lifetimes)
}

func deleteSession(c *call) (any, error) {
	body, err := decode[wire.Target](c)
	if err != nil {
		return nil, err
	}
	return struct{}{}, c.tenant.DeleteSession(c.ctx, body.ID)
}

func setEgress(c *call, body struct {
	wire.Target
	schema.Egress
}) (any, error) {
	return c.tenant.SetEgress(c.ctx, body.ID, body.Egress)
}

func usage(c *call, body wire.Target) (any, error) {
	samples, err := c.tenant.Usage(c.ctx, body.ID)
	return wire.SampleList{Samples: samples}, err
}

func listContexts(c *call, body wire.Target) (any, error) {
	return door.ListContexts(c.ctx, c.tenant.Session(body.ID))
}

func deleteContext(c *call, body struct {
	wire.Target
	Context string `json:"context"`
}) (any, error) {
	return struct{}{}, door.DeleteContext(c.ctx, c.tenant.Session(body.ID), body.Context)
}
