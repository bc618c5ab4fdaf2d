package e2bapi

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path"

	"connectrpc.com/connect"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/schema"
)

// jsonCodec lets Connect carry plain structs, whose tags spell out the JSON
// form of envd's protobuf messages. The SDKs use no other form.
type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

// rpcCopies is about how many times a message is held while Connect reads and decodes it.
const rpcCopies = 3

type empty struct{}

type sandboxKey struct{}

func sandboxOf(ctx context.Context) sandbox { return ctx.Value(sandboxKey{}).(sandbox) }

func rpcOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithCodec(jsonCodec{}),
		connect.WithReadMaxBytes(schema.MaxBodyBytes),
		connect.WithCompression("gzip", nil, nil),
	)
}

// service serves the named methods of a Connect service inside a sandbox.
func (s *server) service(methods map[string]http.Handler) http.HandlerFunc {
	errorWriter := connect.NewErrorWriter(rpcOptions())
	return func(w http.ResponseWriter, r *http.Request) {
		box, err := s.open(r)
		method, known := methods[path.Base(r.URL.Path)]
		if err == nil && !known {
			err = unsupported(r.URL.Path[1:])
		}
		if err != nil {
			_ = errorWriter.Write(w, r, rpcError(err)) // It fails only if the caller has gone.
			return
		}
		inner := r.WithContext(context.WithValue(r.Context(), sandboxKey{}, box))
		inner.Body = io.NopCloser(budget.Metered(r.Context(), r.Body, rpcCopies))
		method.ServeHTTP(w, inner)
	}
}

func unary[In, Out any](handle func(context.Context, sandbox, In) (Out, error)) http.Handler {
	return connect.NewUnaryHandlerSimple("", func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, sandboxOf(ctx), *in)
		return &out, rpcError(err)
	}, rpcOptions())
}

func serverStream[In, Out any](handle func(context.Context, sandbox, In, *connect.ServerStream[Out]) error) http.Handler {
	return connect.NewServerStreamHandlerSimple("", func(ctx context.Context, in *In, out *connect.ServerStream[Out]) error {
		return rpcError(handle(ctx, sandboxOf(ctx), *in, out))
	}, rpcOptions())
}

func clientStream[In any](handle func(context.Context, sandbox, *connect.ClientStream[In]) error) http.Handler {
	return connect.NewClientStreamHandlerSimple("", func(ctx context.Context, in *connect.ClientStream[In]) (*empty, error) {
		return &empty{}, rpcError(handle(ctx, sandboxOf(ctx), in))
	}, rpcOptions())
}
