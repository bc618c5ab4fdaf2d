package doorhttp

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// WriteJSON answers with v.
func WriteJSON(w http.ResponseWriter, status int, v any) error {
	body, err := bulk.Encode(v)
	if err != nil {
		return err
	}
	// Measuring a body encodes its long strings, so a small one is kept from that pass.
	var small head
	size, _ := body.WriteTo(&small)
	SetContent(w, "application/json", size)
	if w.WriteHeader(status); int64(len(small)) == size {
		_, _ = w.Write(small) // It fails only for a caller who is gone.
	} else {
		_, _ = body.WriteTo(w)
	}
	return nil
}

// head keeps as much of what is written as any call may hold.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), budget.Free-len(*h))]...)
	return len(p), nil
}

// SetContent describes a body. A length of zero is left for the server to find.
func SetContent(w http.ResponseWriter, mime string, length int64) {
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
	RefuseAs(w, r, refusal.Code.HTTPStatus(), refusal)
}

// RefuseAs is Refuse with a status other than that of the refusal's code.
func RefuseAs(w http.ResponseWriter, r *http.Request, status int, refusal *schema.Error) {
	if after := wire.RetryAfter(refusal); after != "" {
		w.Header().Set(wire.HeaderRetryAfter, after)
	}
	if refusal.Code == schema.CodeUnauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	RefuseWith(w, r, status, wire.Refused{Error: refusal})
}

// RefuseWith answers with a refusal in another product's shape.
func RefuseWith(w http.ResponseWriter, r *http.Request, status int, refusal any) {
	if body, ok := r.Body.(*pacedBody); ok && body.err == nil {
		_ = body.control.EnableFullDuplex()
		w.Header().Set("Connection", "close")
		defer discard(body)
	}
	_ = WriteJSON(w, status, refusal)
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
