package mcpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/budget"
)

// message is as much of a JSON-RPC message as the door looks at.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		RequestID json.RawMessage `json:"requestId"`
	} `json:"params"`
}

// sdkCopies is about how many times the SDK copies a message.
const sdkCopies = 6

// peek reads the request's message and leaves its body to be read again.
func peek(r *http.Request) (message, error) {
	var msg message
	body, err := doorhttp.ReadBody(r)
	if err == nil {
		err = budget.Of(r.Context()).Ask(r.Context(), sdkCopies*int64(len(body)))
	}
	if err != nil {
		return msg, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	_ = json.Unmarshal(body, &msg) // The SDK explains what is wrong with it.
	return msg, nil
}

// calls lets a notice of cancellation, which is a request of its own, reach a
// tool call on this dispatcher.
type calls struct{ cancels sync.Map }

type callKey struct{ connection, id string }

// track acts on a notice of cancellation. For a tool call, it returns a
// context that such a notice ends.
func (c *calls) track(ctx context.Context, connection string, msg message) (_ context.Context, done func()) {
	switch msg.Method {
	case "notifications/cancelled": //nolint:misspell // The protocol's spelling.
		if cancel, ok := c.cancels.Load(callKey{connection, string(msg.Params.RequestID)}); ok {
			cancel.(context.CancelFunc)()
		}
	case "tools/call":
		key := callKey{connection, string(msg.ID)}
		ctx, cancel := context.WithCancel(ctx)
		c.cancels.Store(key, cancel)
		return ctx, func() {
			c.cancels.Delete(key)
			cancel()
		}
	}
	return ctx, func() {}
}
