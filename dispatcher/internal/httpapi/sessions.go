package httpapi

import (
	"cmp"
	"net/http"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func createSession(c *call) error {
	req, err := parseBody(c, schema.ParseSessionRequest)
	if err != nil {
		return err
	}
	created, err := c.tenant.CreateSession(c.ctx(), req)
	if err == nil {
		c.w.Header().Set("Location", "/v1/sessions/"+created.ID)
	}
	return c.answer(http.StatusCreated, created, err)
}

func listSessions(c *call) error {
	sessions, err := c.tenant.ListSessions(c.ctx())
	return c.answer(http.StatusOK, wire.SessionFilter{Labels: c.query.Labels}.Select(sessions), err)
}

func getSession(c *call) error {
	found, err := c.tenant.GetSession(c.ctx(), c.id())
	return c.answer(http.StatusOK, found, err)
}

func extendSession(c *call) error {
	to, err := parseBody(c, schema.ParseLifetimes)
	if err != nil {
		return err
	}
	extended, err := c.tenant.ExtendSession(c.ctx(), c.id(), to)
	return c.answer(http.StatusOK, extended, err)
}

func deleteSession(c *call) error {
	return c.done(c.tenant.DeleteSession(c.ctx(), c.id()))
}

func executeCell(c *call) error {
	if c.wait != nil && !*c.wait {
		return wire.Invalid("wait", "a cell runs only while its caller waits; remove wait=false, and stream the cell to follow it")
	}
	req, err := parseBody(c, inPlace[schema.Request])
	if err = cmp.Or(err, req.ValidateCell()); err != nil {
		return err
	}
	return c.run(func(emit func(schema.Event)) (door.Result, error) {
		result, err := c.inside().Exec(c.ctx(), req, emit)
		return door.Result{Result: result}, err
	})
}

func setEgress(c *call) error {
	return withBody(c, func(to schema.Egress) error {
		info, err := c.tenant.SetEgress(c.ctx(), c.id(), to)
		return c.answer(http.StatusOK, info, err)
	})
}

func usage(c *call) error {
	samples, err := c.tenant.Usage(c.ctx(), c.id())
	return c.answer(http.StatusOK, wire.SampleList{Samples: samples}, err)
}

func listContexts(c *call) error {
	list, err := door.ListContexts(c.ctx(), c.inside())
	return c.answer(http.StatusOK, list, err)
}

func deleteContext(c *call) error {
	return c.done(door.DeleteContext(c.ctx(), c.inside(), c.r.PathValue("context")))
}
