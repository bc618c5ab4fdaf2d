package e2bapi

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// unsupported names a part of E2B that has no counterpart here.
type unsupported string

func (u unsupported) Error() string {
	return string(u) + " is not supported by Sandfleet: docs/integrations.md lists what is"
}

// errGone stands for any sandbox that the caller cannot reach. The SDKs tell a
// dead sandbox from a broken network by the words "was not found".
var errGone = schema.Errorf(schema.CodeSessionLost, "The sandbox was not found: the sandbox was killed or reached its end of life or lost its worker, or the token is not its own")

// refuse answers in the shape that the SDKs parse.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	status, _, message := classify(err)
	if after := wire.RetryAfter(wire.Refusal(err)); after != "" && status != http.StatusNotImplemented {
		w.Header().Set(wire.HeaderRetryAfter, after)
	}
	doorhttp.RefuseWith(w, r, status, map[string]any{"code": status, "message": message})
}

// rpcError is refuse for the Connect services.
func rpcError(err error) error {
	if _, ok := errors.AsType[*connect.Error](err); ok || err == nil {
		return err
	}
	_, code, message := classify(err)
	return connect.NewError(code, errors.New(message))
}

var rpcCodes = map[schema.Code]connect.Code{
	schema.CodeInvalidRequest:  connect.CodeInvalidArgument,
	schema.CodeUnauthenticated: connect.CodeUnauthenticated,
	schema.CodeForbidden:       connect.CodePermissionDenied,
	schema.CodeNotFound:        connect.CodeNotFound,
	schema.CodeConflict:        connect.CodeAlreadyExists,
	schema.CodeQueueFull:       connect.CodeResourceExhausted,
	schema.CodeUnavailable:     connect.CodeUnavailable,
	schema.CodeStoreFull:       connect.CodeResourceExhausted,
	schema.CodeSnapshotDamaged: connect.CodeDataLoss,
}

func classify(err error) (status int, code connect.Code, message string) {
	if _, ok := errors.AsType[unsupported](err); ok {
		return http.StatusNotImplemented, connect.CodeUnimplemented, err.Error()
	}
	refusal, ok := errors.AsType[*schema.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout, connect.CodeDeadlineExceeded, err.Error()
	case !ok:
		return http.StatusServiceUnavailable, connect.CodeUnavailable, err.Error()
	case refusal == door.ErrPaused:
		return http.StatusBadGateway, connect.CodeUnavailable, "The sandbox was not found among those that run: it is paused, so connect to it first"
	case refusal.Code == schema.CodeSessionLost:
		return http.StatusBadGateway, connect.CodeUnavailable, errGone.Message
	case refusal.Code == schema.CodeTooLarge:
		// The SDKs raise their own error for a full disk on this status.
		return http.StatusInsufficientStorage, connect.CodeOutOfRange, refusal.Message
	default:
		return refusal.Code.HTTPStatus(), rpcCodes[refusal.Code], refusal.Message
	}
}

func invalid(format string, args ...any) error {
	return schema.Errorf(schema.CodeInvalidRequest, format, args...)
}
