// Package doorhttp holds what all doors that speak HTTP do alike: finding the
// key, reading a bounded body at a bounded pace, and answering or refusing.
package doorhttp

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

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
func ReadBody(r *http.Request) ([]byte, error) {
	if r.ContentLength > schema.MaxBodyBytes {
		return nil, schema.TooLarge()
	}
	// A stated length earns little memory until the bytes arrive.
	buf := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 1<<20)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(r.Body, schema.MaxBodyBytes+1)); err != nil {
		return nil, BrokenBody(err)
	}
	if buf.Len() > schema.MaxBodyBytes {
		return nil, schema.TooLarge()
	}
	return buf.Bytes(), nil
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
	err = json.Unmarshal(body, v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return wire.Invalid(wrong.Field, "%.100s cannot take the JSON %.50s that it was given", wrong.Field, wrong.Value)
	}
	if err != nil {
		return wire.Invalid("", "the body is not the JSON object that this route takes: %v", err)
	}
	return nil
}
