//go:build linux

package worker

import (
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
)

// task is one delivery of a job.
type task struct {
	*queue.Delivery
	*execution
	lane *lane
	// image has no pool, and memoryMB is zero, until the job's image is here.
	image    image
	memoryMB int64
	admitted chan struct{}
	// stage, asleep and spare are under the scheduler's lock.
	stage         stage
	asleep, spare bool
	clock         atomic.Pointer[cpuClock]
	seat          atomic.Pointer[queue.Seat]
	// renewed is when the last confirmed lease began.
	renewed atomic.Pointer[time.Time]

	// record is the execution's, as last read or written.
	record queue.Record
	audit  telemetry.Audit
	// about is set once the request has been read.
	about queue.About
}
