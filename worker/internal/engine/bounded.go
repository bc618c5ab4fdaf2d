package engine

import (
	"bytes"
	"context"

	memory "github.com/sandfleet/sandfleet/internal/budget"
)

// boundedBuffer refuses a write that would take it past its bound.
type boundedBuffer struct {
	spool *memory.Spool
	most  int64
	over  bool
}

func newBoundedBuffer(ctx context.Context, most int64) *boundedBuffer {
	return &boundedBuffer{spool: memory.Of(ctx).Spool(), most: most}
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.over = b.over || b.spool.Len()+int64(len(data)) > b.most; b.over {
		return 0, bytes.ErrTooLarge
	}
	return b.spool.Write(data)
}

// bytes waits for room in the worker's budget.
func (b *boundedBuffer) bytes(ctx context.Context) ([]byte, error) { return b.spool.Bytes(ctx) }

func (b *boundedBuffer) close() { b.spool.Close() }
