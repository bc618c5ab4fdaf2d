//go:build linux

package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/egress"
)

// hosted is one stay of a session on this worker. Its files, by phase:
//
//	session_open.go    it is made
//	session_resume.go  it is resumed or rolled back
//	session_calls.go   calls reach its inside, as do cells in cell.go
//	session_owner.go   its record says that it is this worker's
//	session_save.go    it is snapshotted or paused
//	session_watch.go   what happens unasked: timeouts and snapshots
//	session_usage.go   what it uses is sampled
//	session_bill.go    and billed
//	session_audit.go   its use of the network is recorded
//	session_drain.go   it moves, because the worker stops
type hosted struct {
	ss        *sessions
	ref       queue.SessionRef
	image     image
	imageName string
	memoryMB  int64
	seat      atomic.Pointer[queue.Seat]
	box       atomic.Pointer[box]
	gate      gate
	// live is set from when calls may come until closing begins.
	live atomic.Bool
	// life ends when closing begins, and closed is closed when it is done.
	life    context.Context
	die     context.CancelFunc
	closing sync.Once
	closed  chan struct{}
	// unsaved is set if the session has changes that only a tenant's snapshot holds.
	unsaved atomic.Bool

	// writing is held while the record is written.
	writing sync.Mutex
	// confirmed is the term of the worker's lease in which that last worked.
	confirmed atomic.Uint64
	// still is set while its programs are stopped for want of that, and stops counts those times.
	still atomic.Bool
	stops atomic.Int64

	mu       sync.Mutex
	record   queue.SessionRecord
	info     schema.Session
	restored *schema.Restored
	// told holds the latest cells whose results had restored.
	told     []string
	quota    int64
	attached map[*attachment]bool
	calls    int
	used     time.Time
	// commanding is set while a command may be running.
	commanding bool
	alarm      *time.Timer
	samples    []schema.Sample
	billedAt   time.Time
}

// box is a session's sandbox, with what lies around it.
type box struct {
	liveSandbox
	proxy  *egress.Proxy
	env    map[string]string
	limits schema.Limits
	// memoryKept is nil unless the sandbox came from a snapshot.
	memoryKept   *bool
	whyNoMemory  string
	imageChanged bool
	// sampledAt and sampledCPU are those of its latest sample. The session's lock guards them.
	sampledAt  time.Time
	sampledCPU time.Duration
	// billedCPU is its meter at the latest bill, under the same lock.
	billedCPU *time.Duration
}

func (b *box) close() {
	if b == nil {
		return
	}
	if b.liveSandbox != nil {
		b.Close()
	}
	if b.proxy != nil {
		b.proxy.Close()
	}
}

func (b *box) narrow(rules schema.Egress) {
	if b.proxy != nil {
		b.proxy.Narrow(rules)
	}
}

func (b *box) dead() bool {
	select {
	case <-b.Done():
		return true
	default:
		return false
	}
}

func (h *hosted) Info() schema.Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	info := h.info
	info.Restored, info.Tenant = h.restored, h.ref.Tenant
	return info
}

// recovers reports whether the session would come back elsewhere if this worker died.
func (h *hosted) recovers() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.record.Recovers()
}

func (h *hosted) Extend(_ context.Context, to schema.Lifetimes, quota, mostMS int64) (schema.Session, error) {
	h.mu.Lock()
	if to.PauseAfterMS > 0 {
		h.quota = quota
	}
	h.info, h.used = queue.Capped(queue.Extended(h.info, to), mostMS), time.Now()
	h.alarm.Reset(h.remaining())
	h.mu.Unlock()
	if to == (schema.Lifetimes{}) {
		return h.Info(), nil
	}
	return h.Info(), h.write(unchanged)
}

// SetEgress waits for a rollback, whose new sandbox would have the old rules.
func (h *hosted) SetEgress(ctx context.Context, to schema.Egress) (schema.Session, error) {
	inside, leave, err := h.enter(ctx, false)
	if err != nil {
		return schema.Session{}, err
	}
	defer leave()
	h.mu.Lock()
	h.info.Egress = to
	inside.narrow(to)
	h.mu.Unlock()
	return h.Info(), h.write(unchanged)
}

func (h *hosted) Delete(ctx context.Context) error {
	h.billIfOpen(ctx)
	err := h.write(queue.SessionRecord.End)
	if err == nil {
		h.close()
	}
	return err
}

// close destroys this worker's copy, and leaves the record as it is.
func (h *hosted) close() {
	h.closing.Do(func() {
		h.live.Store(false)
		h.die()
		h.billTime()
		h.seat.Load().Release()
		h.box.Load().close()
		h.auditNetwork(h.box.Load())
		h.image.release()
		h.ss.w.scheduler.releaseSession(h.memoryMB)
		h.ss.mu.Lock()
		delete(h.ss.all, h.ref.ID)
		h.ss.mu.Unlock()
		close(h.closed)
	})
}
