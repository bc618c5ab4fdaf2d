package httpapi

import (
	"context"
	"net/http"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

// call is one request on its way through a handler.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	gate   door.Gate
	log    hclog.Logger
	tenant door.Tenant
	// wait is nil unless the query sets it.
	wait    *bool
	user    schema.User
	tier    schema.Tier
	labels  map[string]string
	file    schema.FileOptions
	reading schema.Reading
}

func (c *call) ctx() context.Context { return c.r.Context() }
func (c *call) id() string           { return c.r.PathValue("id") }

func (c *call) inside() session.Session { return c.tenant.Session(c.id()) }

// files returns the session's files as the call's user has them.
func (c *call) files() session.Files { return c.inside().As(c.user) }

// parseBody reads a JSON body, whatever type it claims: curl -d claims a form.
func parseBody[T any](c *call, parse func([]byte) (T, error)) (none T, err error) {
	body, err := doorhttp.ReadBody(c.r)
	if err != nil {
		return none, err
	}
	return parse(body)
}

// withBody makes a call with a body that is validated behind the door.
func withBody[T any](c *call, do func(body T) error) error {
	body, err := parseBody(c, func(data []byte) (body T, _ error) {
		err := schema.Unmarshal(data, &body)
		return body, err
	})
	if err != nil {
		return err
	}
	return do(body)
}

// answer sends v, unless there is an error to return.
func (c *call) answer(status int, v any, err error) error {
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(c.w, status, v)
}

// done sends an empty success, unless there is an error to return.
func (c *call) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
