//go:build linux

package worker

import (
	"fmt"
	"sort"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// reservationMB is what a running session takes of the worker's memory. A microVM holds on to what it
// once touched. Elsewhere memory comes back, and sessions are seldom all at their limits together.
func reservationMB(p *pool, limits schema.Limits) int64 {
	if p.Tier == schema.TierMicroVM {
		return p.MemoryMB(limits)
	}
	return p.MemoryMB(limits) / 4
}

// mostSessionMB returns the largest memory_mb that a session could use up, and whose
// reservation leaves jobs their part. Even the smallest worker takes the default.
func (w *Worker) mostSessionMB(p *pool) int64 {
	all := w.scheduler.memoryMB
	most := sort.Search(int(all), func(below int) bool {
		limits := schema.Limits{MemoryMB: int64(below) + 1}
		return p.MemoryMB(limits) > all || reservationMB(p, limits) > w.scheduler.sessionsPartMB()
	})
	return max(int64(most), schema.DefaultLimits().MemoryMB)
}

// checkSessionSize refuses a session that this worker could never hold.
func (w *Worker) checkSessionSize(p *pool, limits schema.Limits) error {
	most := w.mostSessionMB(p)
	if limits.MemoryMB <= most {
		return nil
	}
	return &schema.Error{Code: schema.CodeInvalidRequest, Field: queue.MemoryField, Message: fmt.Sprintf(
		"%s is %d, and no worker of the %s tier can hold a session of more than %d; ask for less, or add a worker with more memory",
		queue.MemoryField, limits.MemoryMB, p.Tier, most)}
}
