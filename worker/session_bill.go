//go:build linux

package worker

import (
	"context"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// billEvery is how often a running session's use is added to its tenant's.
	billEvery = 15 * time.Second
	// billPatience is how long that waits for a snapshot to end.
	billPatience = 10 * time.Millisecond
)

func (h *hosted) billDue(after time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.live.Load() && time.Since(h.billedAt) >= after
}

// billIfOpen leaves the processor time of a session that is being saved to the next bill.
func (h *hosted) billIfOpen(ctx context.Context) {
	h.billTime()
	waiting, cancel := context.WithTimeout(ctx, billPatience)
	defer cancel()
	if leave, err := h.gate.enter(waiting, false); err == nil {
		defer leave()
		h.billCPU(ctx)
	}
}

// billTime adds the time since its last call. The first of a stay adds nothing.
func (h *hosted) billTime() {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if ms := milliseconds(now.Sub(h.billedAt)); !h.billedAt.IsZero() {
		h.bill(schema.Consumption{SessionMS: ms, MemoryMBMS: ms * float64(h.info.Limits.MemoryMB)})
	}
	h.billedAt = now
}

// billCPU must not overlap a snapshot. The first call for a sandbox adds nothing, since warming it was not the tenant's doing.
func (h *hosted) billCPU(ctx context.Context) {
	if h.still.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, queue.Heartbeat/2)
	defer cancel()
	inside := h.box.Load()
	cpu, err := inside.CPU(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err != nil:
	case inside.billedCPU == nil:
		inside.billedCPU = &cpu
	case cpu > *inside.billedCPU:
		h.bill(schema.Consumption{CPUMS: milliseconds(cpu - *inside.billedCPU)})
		inside.billedCPU = &cpu
	}
}

func (h *hosted) bill(used schema.Consumption) {
	h.ss.w.tallies[h.ref.Tier].Bills.Add(h.ref.Tenant, used)
}
