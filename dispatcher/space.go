package dispatcher

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

const (
	// jobOverhead is what a job takes in the store besides its request.
	jobOverhead = 1 << 10
	// unmeasuredShare bounds what a dispatcher writes between two measurements, as
	// a fraction of the store, since the others learn of its writes only by theirs.
	unmeasuredShare = 64
)

// space refuses work well before the store is full. NATS cannot be left to do
// so: a clustered server that passes its limit gives up leading its streams.
type space struct {
	// stated is the operator's word for the limit, or zero.
	stated int64
	read   func(context.Context) (used, limit int64, err error)

	mu sync.Mutex
	// limit is zero if there is none.
	limit int64
	// admitted counts bytes ever let through, including those still arriving.
	admitted, arriving int64
	// The store held `measured` bytes when `included` had been stored.
	measured, included int64
}

func newSpace(stated int64, read func(context.Context) (used, limit int64, err error)) *space {
	return &space{stated: stated, limit: stated, read: read}
}

// admit calls enqueue if there is room for a request of that many bytes.
func (s *space) admit(ctx context.Context, bytes int, enqueue func() error) error {
	size := int64(bytes) + jobOverhead
	if s.due(size) {
		if _, err := queue.Retry(ctx, func() (any, error) { return nil, s.measure(ctx) }); err != nil {
			return err
		}
	}
	if !s.reserve(size) {
		return errStoreFull
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.arriving -= size
	}()
	return enqueue()
}

func (s *space) due(size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit > 0 && s.admitted-s.included+size > s.limit/unmeasuredShare
}

func (s *space) reserve(size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The last quarter is for the results of jobs that were accepted.
	if s.limit > 0 && s.usedLocked()+size > s.limit/4*3 {
		return false
	}
	s.admitted, s.arriving = s.admitted+size, s.arriving+size
	return true
}

// used estimates the store's bytes.
func (s *space) used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usedLocked()
}

// extent is used with the limit.
func (s *space) extent() (used, limit int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usedLocked(), s.limit
}

// grew counts what workers have stored, until the next measurement has it.
func (s *space) grew(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admitted += max(bytes, 0)
}

func (s *space) usedLocked() int64 { return s.measured + s.admitted - s.included }

func (s *space) measure(ctx context.Context) error {
	s.mu.Lock()
	stored := s.admitted - s.arriving
	s.mu.Unlock()
	used, limit, err := s.read(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.measured, s.included = used, stored
	s.limit = min(cmp.Or(limit, s.stated), cmp.Or(s.stated, limit))
	return nil
}

// keepSharingSpace gives a new tier its part at once, since until then nothing bounds its results.
func (d *Dispatcher) keepSharingSpace() {
	for shared, due := 0, time.After(queue.Heartbeat); ; {
		select {
		case <-d.served.changed.next():
			if len(d.served.tiers()) == shared {
				continue
			}
		case <-due:
		case <-d.life.Done():
			return
		}
		shared = len(d.served.tiers())
		d.shareSpace(d.life)
		due = time.After(queue.Heartbeat)
	}
}

// shareSpace measures the store, and tells workers how much of it snapshots may
// take. If either fails, the last figures stand in.
func (d *Dispatcher) shareSpace(ctx context.Context) {
	if d.space.measure(ctx) != nil {
		return
	}
	d.space.mu.Lock()
	used, limit := d.space.measured, d.space.limit
	d.space.mu.Unlock()
	_ = d.queue.Snapshots().Share(ctx, d.served.tiers(), used, limit)
}
