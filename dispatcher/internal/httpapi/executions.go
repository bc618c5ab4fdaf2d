package httpapi

import (
	"net/http"

	"github.com/sandfleet/sandfleet/schema"
)

func execute(c *call) error {
	req, err := parseBody(c, schema.ParseRequest)
	if err != nil {
		return err
	}
	if c.wait == nil || *c.wait {
		return c.run(func(emit func(schema.Event)) (schema.Result, error) { return c.tenant.Run(c.ctx(), req, emit) })
	}
	queued, err := c.tenant.Submit(c.ctx(), req)
	if err == nil {
		c.w.Header().Set("Location", "/v1/executions/"+queued.ID)
	}
	return c.answer(http.StatusAccepted, queued, err)
}

func result(c *call) error {
	res, err := c.tenant.Result(c.ctx(), c.id(), c.wait != nil && *c.wait)
	return c.answer(http.StatusOK, res, err)
}

func cancel(c *call) error {
	res, err := c.tenant.Cancel(c.ctx(), c.id())
	return c.answer(http.StatusOK, res, err)
}
