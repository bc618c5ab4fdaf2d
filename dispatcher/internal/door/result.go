package door

import (
	"context"
	"io"

	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/schema"
)

// Result is an execution's. If Large is set, the rest has only the id, the tier, the attempt and the timing.
type Result struct {
	schema.Result
	Large Large `json:"-"`
}

// Large is the JSON of a result that is still in the store. A door that passes it on holds little of it.
type Large interface {
	Size() int64
	From(ctx context.Context, offset int64) io.Reader
	// Decode waits for room in the call's budget.
	Decode(ctx context.Context, v any) error
}

// Whole reads all of the result into memory.
func (r Result) Whole(ctx context.Context) (whole schema.Result, err error) {
	if r.Large == nil {
		return r.Result, nil
	}
	err = r.Large.Decode(ctx, &whole)
	return whole, err
}

// JSON returns the length of an answer's JSON, which ends a line, and a reader of it from an offset.
// Those of a final Result are the same on every dispatcher.
func JSON(ctx context.Context, answer any, offset int64) (size int64, content io.Reader, err error) {
	if r, ok := answer.(Result); ok && r.Large != nil {
		return r.Large.Size(), r.Large.From(ctx, offset), nil
	}
	encoded, err := bulk.Encode(answer)
	if content = encoded.Reader(); offset > 0 {
		_, _ = io.CopyN(io.Discard, content, offset) // Past the end there is nothing to read.
	}
	return encoded.Size(), content, err
}
