package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/sandfleet/sandfleet/internal/wire"
)

// RefuseWith answers with a refusal in another product's shape.
func RefuseWith(w http.ResponseWriter, r *http.Request, status int, refusal any) {
	if body, ok := r.Body.(*pacedBody); ok && body.err == nil {
		_ = body.control.EnableFullDuplex()
		w.Header().Set("Connection", "close")
		defer discard(body)
	}
	_ = WriteJSON(w, status, refusal)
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
