package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/sandfleet/sandfleet/internal/wire"
)

// This file lends the other HTTP doors what they have in common with this one.

// BearerKey returns the API key of a request's Authorization header, or "".
func BearerKey(r *http.Request) string { return bearer(r) }

// WriteJSON answers with v.
func WriteJSON(w http.ResponseWriter, status int, v any) error { return writeJSON(w, status, v) }

// Refuse answers with err as one of Sandfleet's own refusals.
func Refuse(w http.ResponseWriter, r *http.Request, err error) { refuse(w, r, err) }

// RefuseWith answers with a refusal in another product's shape.
func RefuseWith(w http.ResponseWriter, r *http.Request, status int, refusal any) {
	if body, ok := r.Body.(*pacedBody); ok && body.err == nil {
		_ = body.control.EnableFullDuplex()
		w.Header().Set("Connection", "close")
		defer discard(body)
	}
	_ = writeJSON(w, status, refusal)
}

// ReadForeignJSON reads another product's request into v. It skips unknown
// fields, which that product's clients add as they please, and an empty body.
func ReadForeignJSON(r *http.Request, v any) error {
	body, err := ReadBody(r)
	if err != nil || len(body) == 0 {
		return err
	}
	err = json.Unmarshal(body, v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return wire.Invalid(wrong.Field, "%.100s cannot take the JSON %.50s that it was given", wrong.Field, wrong.Value)
	}
	if err != nil {
		return wire.Invalid("", "the body is not the JSON object that this route takes: %v", err)
	}
	return nil
}
