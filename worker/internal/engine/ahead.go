package engine

import (
	"context"
	"fmt"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

// meterAhead sets the default limits and reads the counters while no job waits.
// Nothing runs in a warm sandbox, so both still hold when one comes.
func (b *box) meterAhead(ctx context.Context) error {
	err := b.meter.Limit(ctx, schema.DefaultLimits())
	if err == nil {
		var counters meter.Counters
		counters, err = b.meter.Count(ctx)
		b.ahead = &counters
	}
	if err != nil {
		return fmt.Errorf("meter a warm sandbox: %w", err)
	}
	return nil
}

// limit applies a job's limits, unless meterAhead has.
func (b *box) limit(ctx context.Context, limits schema.Limits) error {
	set := schema.DefaultLimits()
	if b.ahead != nil && limits.CPUs == set.CPUs && limits.MemoryMB == set.MemoryMB && limits.Processes == set.Processes && limits.DiskMB == set.DiskMB {
		return nil
	}
	b.ahead = nil
	return b.meter.Limit(ctx, limits)
}

// countBefore returns the counters before a program starts.
func (b *box) countBefore(ctx context.Context) (meter.Counters, error) {
	if counters := b.ahead; counters != nil {
		b.ahead = nil
		return *counters, nil
	}
	return b.meter.Count(ctx)
}
