package engine

import (
	"context"
	"time"
)

// CPU returns the processor time that the session's sandbox has used.
func (s *Session) CPU(ctx context.Context) (time.Duration, error) {
	counters, err := s.box.meter.Count(ctx)
	return time.Duration(counters.CPUNanos), err
}
