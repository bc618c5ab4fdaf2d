package door

import (
	"context"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// memberBytes is about what a job of a batch takes besides its text, for as long as the call lasts.
	memberBytes = 1536
	// itemBytes is the same for an item of a job's list or map, until the jobs are queued.
	itemBytes = 128
	// maxItems bounds those of a whole batch. Each job's own bounds would let one body take gigabytes.
	maxItems = 2_000_000
)

// DecodeBatch decodes a body in place into v, which has a schema.Batch's fields, and returns the batch's BodyBytes.
// It first waits for room in the call's budget, since jobs take far more than their text.
func DecodeBatch(ctx context.Context, body []byte, v any) (bodyBytes int64, err error) {
	jobs, items := countBatch(body)
	if items > maxItems {
		return 0, wire.Invalid("executions", "executions have over %d cases, files, arguments and other items in all; split them over several batches", maxItems)
	}
	if err := budget.Of(ctx).Ask(ctx, min(jobs, schema.MaxBatch)*memberBytes+items*itemBytes); err != nil {
		return 0, err
	}
	return int64(len(body)) + items*itemBytes, schema.UnmarshalInPlace(body, v)
}

// countBatch counts a body's jobs, and the items of their lists and maps. An empty list or map counts as one.
// Past a fault in the JSON it may count anything, since decoding ends there.
func countBatch(body []byte) (jobs, items int64) {
	const jobDepth = 3
	var depth int
	var lists uint64 // a bit for each container that is open, the innermost lowest
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '"':
			for i++; i < len(body) && body[i] != '"'; i++ {
				if body[i] == '\\' {
					i++
				}
			}
			continue
		case '{':
			if depth, lists = depth+1, lists<<1; depth == jobDepth {
				jobs++
			}
		case '[':
			depth, lists = depth+1, lists<<1|1
		case '}', ']':
			depth, lists = depth-1, lists>>1
			continue
		case ',':
		default:
			continue
		}
		if fieldOfItem := lists&3 == 2; depth > jobDepth && !fieldOfItem {
			items++
		}
	}
	return jobs, items
}
