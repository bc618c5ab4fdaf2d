package httpapi

import (
	"context"
	"io"
	"net/http"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/wire"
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
	query   wire.Query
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

// inPlace parses a body that may be large, and leaves its validation to the dispatcher.
func inPlace[T any](data []byte) (body T, err error) {
	err = schema.UnmarshalInPlace(data, &body)
	return body, err
}

// withBody makes a call with such a body.
func withBody[T any](c *call, do func(body T) error) error {
	body, err := parseBody(c, inPlace[T])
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
	if result, ok := v.(door.Result); ok && result.Large != nil {
		doorhttp.SetContent(c.w, "application/json", result.Large.Size())
		if c.r.Method != http.MethodHead {
			_, _ = io.Copy(c.w, result.Large.From(c.ctx(), 0)) // A caller that gets less than the length knows.
		}
		return nil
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
