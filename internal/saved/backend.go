package saved

import (
	"context"
	"fmt"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/bucket"
)

// Backend returns the bucket at an address, or with none the fleet's NATS. It
// lasts as long as ctx.
func Backend(ctx context.Context, q *queue.Queue, address string) (snapshot.Backend, error) {
	if address == "" {
		return q.Snapshots(), nil
	}
	b, err := bucket.Open(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("--blob-store: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = b.Close() })
	return b, nil
}
