package engine

import (
	"context"
	"fmt"
	"sync"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

// peaks gives each of a session's cells the peak of memory while it ran. The
// meter has one peak, so a cell that starts it anew first hands it to those that are running.
type peaks struct {
	mu      sync.Mutex
	earlier map[*int64]bool
}

// begin starts a new peak. Its caller must call end, which completes the usage that the meter gave since.
func (p *peaks) begin(ctx context.Context, m meter.Meter, limits schema.Limits) (end func(*schema.Usage), err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unresponsive)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.earlier) > 0 {
		now, err := m.Count(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the counters: %w", err)
		}
		for peak := range p.earlier {
			*peak = max(*peak, now.PeakBytes)
		}
	} else {
		p.earlier = map[*int64]bool{}
	}
	if err := m.Limit(ctx, limits); err != nil {
		return nil, fmt.Errorf("start a new peak: %w", err)
	}
	peak := new(int64)
	p.earlier[peak] = true
	return func(usage *schema.Usage) {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.earlier, peak)
		usage.PeakMemoryBytes = max(usage.PeakMemoryBytes, *peak)
	}, nil
}
