package httpapi

import (
	"net/http"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/schema"
)

// weighty is the size past which a job that has no room is refused unread. A
// smaller one is read, since it may repeat an idempotency key and need none.
const weighty = 1 << 20

func (c *call) expectJobs() error {
	if c.r.ContentLength > weighty && c.r.ContentLength <= schema.MaxBodyBytes {
		return c.tenant.Expect(c.ctx(), c.r.ContentLength)
	}
	return nil
}

func execute(c *call) error {
	if err := c.expectJobs(); err != nil {
		return err
	}
	req, err := parseBody(c, inPlace[schema.Request])
	if err != nil {
		return err
	}
	if c.wait == nil || *c.wait {
		return c.run(func(emit func(schema.Event)) (door.Result, error) { return c.tenant.Run(c.ctx(), req, emit) })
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
