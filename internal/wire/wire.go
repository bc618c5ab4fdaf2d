// Package wire holds what the HTTP and NATS doors and the Go client must agree
// on beyond the schema: header names, envelopes and the encoding of refusals.
package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"github.com/sandfleet/sandfleet/schema"
)

// Headers of both transports.
const (
	// HeaderFileType tells a file's bytes from a folder's listing.
	HeaderFileType = "Sandfleet-File-Type"
	// HeaderRetryAfter is in whole seconds.
	HeaderRetryAfter = "Retry-After"
)

// Refused is the body of a refusal.
type Refused struct {
	Error *schema.Error `json:"error"`
}

// SessionList is the answer that lists sessions.
type SessionList struct {
	Sessions []schema.Session `json:"sessions"`
}

// SnapshotList is the answer that lists snapshots.
type SnapshotList struct {
	Snapshots []schema.Snapshot `json:"snapshots"`
}

// ImageList is the answer that lists images.
type ImageList struct {
	Images []schema.Image `json:"images"`
}

// CommandList is the answer that lists commands.
type CommandList struct {
	Commands []schema.Command `json:"commands"`
}

// ContextList is the answer that lists contexts.
type ContextList struct {
	Contexts []schema.Context `json:"contexts"`
}

// SampleList is the answer that says what a session uses.
type SampleList struct {
	Samples []schema.Sample `json:"samples"`
}

// Listing is what a folder reads as.
type Listing struct {
	Entries []schema.FileInfo `json:"entries"`
}

// Marshal encodes a message and a line end. The same value always gives the
// same bytes, which lets any dispatcher serve any slice of a result.
func Marshal(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return buf.Bytes(), err
}

// Refusal returns err as the refusal to send.
func Refusal(err error) *schema.Error {
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		return refusal
	}
	return schema.Errorf(schema.CodeUnavailable, "the dispatcher could not finish the call (%v); try again", err)
}

// Invalid returns the refusal of a request for one of its fields.
func Invalid(field, format string, args ...any) error {
	refusal := schema.Errorf(schema.CodeInvalidRequest, format, args...)
	refusal.Field = field
	return refusal
}

// RetryAfter returns the value of a refusal's Retry-After header, or "".
func RetryAfter(refusal *schema.Error) string {
	if refusal.RetryAfter <= 0 && refusal.Code != schema.CodeQueueFull {
		return ""
	}
	return strconv.Itoa(max(1, int(math.Ceil(refusal.RetryAfter.Seconds()))))
}

// CheckPath refuses a path that makes no sense for a call on a session's files.
// A .. could not leave the sandbox, but URL libraries and proxies rewrite it.
func (op Op) CheckPath(path string) error {
	switch {
	case strings.ContainsRune(path, 0) || slices.Contains(strings.Split(path, "/"), ".."):
		return Invalid("path", "path is %.200q; write it with no .. and no NUL byte", path)
	case path == "" && op != OpSessionRead, strings.HasSuffix(path, "/") && op == OpSessionWrite:
		return Invalid("path", "path is %.200q; it must end in a file's name", path)
	}
	return nil
}

// Segment escapes text so that nothing on the way takes it for the syntax of a URL's path.
func Segment(text string) string { return strings.ReplaceAll(url.PathEscape(text), ".", "%2E") }

// Header returns a header's first value, whatever the case of its name.
func Header(headers map[string][]string, name string) string {
	for key, values := range headers {
		if strings.EqualFold(key, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// Traced returns ctx within the trace that a caller's headers name, if any.
func Traced(ctx context.Context, headers map[string][]string) context.Context {
	parent := Header(headers, "traceparent")
	if parent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": parent, "tracestate": Header(headers, "tracestate")})
}

// TraceHeaders returns the headers that continue the trace of ctx.
func TraceHeaders(ctx context.Context) map[string]string {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return headers
}
