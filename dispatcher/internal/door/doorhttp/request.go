// Package doorhttp holds what all doors that speak HTTP do alike: finding the
// key, reading a bounded body at a bounded pace, and answering or refusing.
package doorhttp

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// BearerKey returns the API key of a request's Authorization header, or "".
func BearerKey(r *http.Request) string {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(key)
}

// ReadBody returns a body of at most schema.MaxBodyBytes, or the refusal to send.
// It first waits for room in the call's budget.
func ReadBody(r *http.Request) ([]byte, error) {
	if r.ContentLength > schema.MaxBodyBytes {
		return nil, schema.TooLarge()
	}
	body, err := budget.ReadJSON(r.Context(), io.LimitReader(r.Body, schema.MaxBodyBytes+1), r.ContentLength)
	switch {
	case errors.Is(err, budget.ErrSpent):
		return nil, err
	case err != nil:
		return nil, BrokenBody(err)
	case len(body) > schema.MaxBodyBytes:
		return nil, schema.TooLarge()
	}
	return body, nil
}

// BrokenBody returns the refusal of a body that could not be read to its end.
func BrokenBody(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return wire.Invalid("", "the body arrived too slowly; send it again without pausing")
	}
	return wire.Invalid("", "the body broke off (%v); send it again", err)
}

// ReadForeignJSON reads another product's request into v. It skips unknown
// fields, which that product's clients add as they please, and an empty body.
func ReadForeignJSON(r *http.Request, v any) error {
	body, err := ReadBody(r)
	if err != nil || len(body) == 0 {
		return err
	}
	budget.Of(r.Context()).Keep()
	err = bulk.Decode(body, v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return wire.Invalid(wrong.Field, "%.100s cannot take the JSON %.50s that it was given", wrong.Field, wrong.Value)
	}
	if err != nil {
		return wire.Invalid("", "the body is not the JSON object that this route takes: %v", err)
	}
	return nil
}
