package httpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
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
	wait *bool
}

func (c *call) ctx() context.Context { return c.r.Context() }
func (c *call) id() string           { return c.r.PathValue("id") }

// parseBody reads a JSON body, whatever type it claims: curl -d claims a form.
func parseBody[T any](c *call, parse func([]byte) (T, error)) (none T, err error) {
	body, err := ReadBody(c.r)
	if err != nil {
		return none, err
	}
	return parse(body)
}

// ReadBody returns a body of at most schema.MaxBodyBytes, or the refusal to send.
func ReadBody(r *http.Request) ([]byte, error) {
	if r.ContentLength > schema.MaxBodyBytes {
		return nil, schema.TooLarge()
	}
	// A stated length earns little memory until the bytes arrive.
	buf := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 1<<20)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(r.Body, schema.MaxBodyBytes+1)); err != nil {
		return nil, brokenBody(err)
	}
	if buf.Len() > schema.MaxBodyBytes {
		return nil, schema.TooLarge()
	}
	return buf.Bytes(), nil
}

func brokenBody(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return wire.Invalid("", "the body arrived too slowly; send it again without pausing")
	}
	return wire.Invalid("", "the body broke off (%v); send it again", err)
}

// answer sends v, unless there is an error to return.
func (c *call) answer(status int, v any, err error) error {
	if err != nil {
		return err
	}
	return WriteJSON(c.w, status, v)
}

// done sends an empty success, unless there is an error to return.
func (c *call) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// WriteJSON answers with v.
func WriteJSON(w http.ResponseWriter, status int, v any) error {
	body, err := wire.Marshal(v)
	if err != nil {
		return err
	}
	setContent(w, "application/json", int64(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // It fails only for a caller who is gone.
	return nil
}

// setContent describes a body. A length of zero is left for the server to find.
func setContent(w http.ResponseWriter, mime string, length int64) {
	h := w.Header()
	h.Set("Content-Type", mime)
	h.Set("X-Content-Type-Options", "nosniff")
	if length > 0 {
		h.Set("Content-Length", strconv.FormatInt(length, 10))
	}
}

// Refuse answers with err as one of Sandfleet's own refusals.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal := wire.Refusal(err)
	refuseAs(w, r, refusal.Code.HTTPStatus(), refusal)
}

func refuseAs(w http.ResponseWriter, r *http.Request, status int, refusal *schema.Error) {
	if after := wire.RetryAfter(refusal); after != "" {
		w.Header().Set(wire.HeaderRetryAfter, after)
	}
	if refusal.Code == schema.CodeUnauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	RefuseWith(w, r, status, wire.Refused{Error: refusal})
}

// discard sends the refusal, then throws the rest of the body away for a short
// while. Many clients read nothing until they have sent all, and would see a
// reset connection in place of the reason.
func discard(body *pacedBody) {
	const linger = 20 * time.Second
	if body.control.Flush() == nil && !body.multiplexed && body.control.SetReadDeadline(time.Now().Add(linger)) == nil {
		_, _ = io.Copy(io.Discard, body.ReadCloser)
	}
}
