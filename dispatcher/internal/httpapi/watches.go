package httpapi

import (
	"net/http"

	"github.com/sandfleet/sandfleet/schema"
)

func createWatch(c *call) error {
	return withBody(c, func(req schema.WatchRequest) error {
		watch, err := c.inside().Watch(c.ctx(), req)
		return c.answer(http.StatusCreated, watch, err)
	})
}

func readChanges(c *call) error {
	changes, err := c.inside().Changes(c.ctx(), c.r.PathValue("watch"), c.reading)
	return c.answer(http.StatusOK, changes, err)
}

func deleteWatch(c *call) error { return c.done(c.inside().Unwatch(c.ctx(), c.r.PathValue("watch"))) }
