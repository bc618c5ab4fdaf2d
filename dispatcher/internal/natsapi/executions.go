package natsapi

import (
	"cmp"
	"encoding/json"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func execute(c *call) (any, error) { return enqueue(c, true) }
func submit(c *call) (any, error)  { return enqueue(c, false) }

func enqueue(c *call, wait bool) (any, error) {
	body, err := decode[struct {
		schema.Request
		Wait *bool `json:"wait,omitempty"`
	}](c)
	if err != nil {
		return nil, err
	}
	if *cmp.Or(body.Wait, &wait) {
		return c.tenant.Run(c.ctx, body.Request, c.emitter())
	}
	return c.tenant.Submit(c.ctx, body.Request)
}

func result(c *call) (any, error) {
	body, err := decode[struct {
		wire.Target
		Wait bool `json:"wait,omitempty"`
	}](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.Result(c.ctx, body.ID, body.Wait)
}

func cancel(c *call) (any, error) {
	body, err := decode[wire.Target](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.Cancel(c.ctx, body.ID)
}

func fleet(c *call) (any, error) {
	if _, err := decode[struct{}](c); err != nil {
		return nil, err
	}
	return c.tenant.Fleet(c.ctx)
}

// endStream publishes the last event, with the result exactly as the reply has it.
func (c *call) endStream(res schema.Result, encoded json.RawMessage, err error) {
	last := c.events.Last(res, err)
	if err == nil {
		last.Result = encoded
	}
	c.publishEvent(last)
}
