package httpapi

import (
	"net/http"

	"github.com/sandfleet/sandfleet/schema"
)

func port(c *call) error {
	return withBody(c, func(req schema.PortRequest) error {
		port, err := c.tenant.Port(c.ctx(), c.id(), req)
		return c.answer(http.StatusCreated, port, err)
	})
}

func connect(c *call) error {
	return withBody(c, func(req schema.PortRequest) error {
		made, err := c.inside().Connect(c.ctx(), req.Port)
		return c.answer(http.StatusCreated, made, err)
	})
}

func (c *call) connection() string { return c.r.PathValue("connection") }

func send(c *call) error {
	return withBody(c, func(part schema.Sending) error { return c.done(c.inside().Send(c.ctx(), c.connection(), part)) })
}

func receive(c *call) error {
	part, err := c.inside().Receive(c.ctx(), c.connection(), c.reading)
	return c.answer(http.StatusOK, part, err)
}

func disconnect(c *call) error { return c.done(c.inside().Disconnect(c.ctx(), c.connection())) }
