package engine

import (
	"context"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// Usage returns what the session holds now, and the processor time that its sandbox has used.
func (s *Session) Usage(ctx context.Context) (schema.Sample, time.Duration, error) {
	held, err := s.box.agent.Usage(ctx)
	if err != nil {
		return schema.Sample{}, 0, s.explain(err)
	}
	counters, err := s.box.meter.Count(ctx)
	// Pages that forks share are counted for each.
	sample := schema.Sample{At: time.Now().UTC(), MemoryBytes: min(held.GetMemoryBytes(), s.limits.MemoryMB<<20), DiskBytes: held.GetDiskBytes()}
	return sample, time.Duration(counters.CPUNanos), s.explain(err)
}
