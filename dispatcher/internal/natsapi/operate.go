package natsapi

import (
	"cmp"
	"context"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// reach heeds the tenant that a call names. A subject names no operator, so that only ever narrows what the call finds.
func (c *call) reach(kind door.Kind, id, tenant string) (err error) {
	c.tenant, err = c.tenant.Reach(c.ctx, door.Target{Kind: kind, ID: id, Tenant: tenant})
	return err
}

type tenantFilter struct {
	Tenant string `json:"tenant,omitempty"`
}

// listing reads a body that has nothing but a tenant.
func (c *call) listing() error {
	body, err := decode[tenantFilter](c)
	return cmp.Or(err, c.reach(door.AboutList, "", body.Tenant))
}

func describeCaller(c *call, _ struct{}) (any, error) { return c.tenant.Caller(), nil }

func listExecutions(c *call, query wire.Query) (any, error) {
	filter, err := query.Executions()
	if err = cmp.Or(err, c.reach(door.AboutList, "", query.Tenant)); err != nil {
		return nil, err
	}
	page, err := c.tenant.ListExecutions(c.ctx, filter)
	if err != nil {
		return nil, err
	}
	return c.downloadJSON(page)
}

func executionDetails(c *call, body wire.Target) (any, error) {
	return c.tenant.ExecutionDetails(c.ctx, body.ID)
}

func usageReport(c *call, body struct {
	tenantFilter
	Since string `json:"since,omitempty"`
	Until string `json:"until,omitempty"`
}) (any, error) {
	filter, err := wire.Query{Since: body.Since, Until: body.Until}.Usage()
	if err = cmp.Or(err, c.reach(door.AboutList, "", body.Tenant)); err != nil {
		return nil, err
	}
	return c.tenant.UsageReport(c.ctx, filter)
}

func activity(c *call, body struct {
	WindowMS int64 `json:"window_ms,omitempty"`
}) (any, error) {
	return c.tenant.Activity(c.ctx, body.WindowMS)
}

func buildLog(c *call) (any, error) {
	name, err := imageName(c)
	if err != nil {
		return nil, err
	}
	log, err := c.tenant.BuildLog(c.ctx, name)
	if err != nil {
		return nil, err
	}
	return c.downloadJSON(log)
}

func onWorker(order func(door.Tenant, context.Context, string) (schema.WorkerStatus, error)) handler {
	return withBody(func(c *call, body struct {
		Name string `json:"name"`
	}) (any, error) {
		return order(c.tenant, c.ctx, body.Name)
	})
}
