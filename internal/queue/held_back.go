package queue

import (
	"context"
	"fmt"
)

// ReasonMaxRunning is that of a job which expired because of its tenant's cap, and not for want of a worker.
func ReasonMaxRunning(maxRunning int) string {
	return fmt.Sprintf("the tenant's max_running of %d, which counts running jobs and sessions, held it back until queue_timeout_ms had passed", maxRunning)
}

// Taken counts a tenant's seats that are in use. It is 0 if NATS does not say.
func (s Seats) Taken(ctx context.Context, tenant string) int {
	taken, _ := s.taken(ctx, tenant)
	return len(taken)
}
