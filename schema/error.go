package schema

import (
	"fmt"
	"net/http"
	"time"
)

// Code classifies a refusal.
type Code string

// The refusal codes.
const (
	CodeInvalidRequest  Code = "invalid_request"
	CodeUnauthenticated Code = "unauthenticated"
	CodeForbidden       Code = "forbidden"
	CodeNotFound        Code = "not_found"
	CodeConflict        Code = "conflict"
	CodeSessionLost     Code = "session_lost"
	CodeTooLarge        Code = "too_large"
	CodeQueueFull       Code = "queue_full"
	CodeUnavailable     Code = "unavailable"
	// CodeStoreFull means that a snapshot does not fit the store, or the
	// tenant's share of it. Only deleting something helps, so no client retries.
	CodeStoreFull Code = "store_full"
	// CodeSnapshotDamaged means that a part of a snapshot is missing or corrupt.
	CodeSnapshotDamaged Code = "snapshot_damaged"
	// CodeBuildFailed means that a step of a Dockerfile was run, and did not succeed.
	CodeBuildFailed Code = "build_failed"
)

// HTTPStatus returns the status that goes with the code on both transports.
func (c Code) HTTPStatus() int {
	switch c {
	case CodeInvalidRequest:
		return http.StatusBadRequest
	case CodeUnauthenticated:
		return http.StatusUnauthorized
	case CodeForbidden:
		return http.StatusForbidden
	case CodeNotFound:
		return http.StatusNotFound
	case CodeConflict:
		return http.StatusConflict
	case CodeSessionLost, CodeSnapshotDamaged:
		return http.StatusGone
	case CodeTooLarge:
		return http.StatusRequestEntityTooLarge
	case CodeBuildFailed:
		return http.StatusUnprocessableEntity
	case CodeQueueFull:
		return http.StatusTooManyRequests
	case CodeStoreFull:
		return http.StatusInsufficientStorage
	default:
		return http.StatusServiceUnavailable
	}
}

// Error is a refusal. It travels as {"error": {...}}.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Field is the path of the request field at fault, such as "limits.cpus".
	Field string `json:"field,omitempty"`
	// Line is the one at fault in a Dockerfile, and Output the end of what its step printed.
	Line   int    `json:"line,omitempty"`
	Output string `json:"output,omitempty"`
	// RetryAfter is a hint that travels in the Retry-After header.
	RetryAfter time.Duration `json:"-"`
}

// Errorf returns a refusal that blames no single field.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }
