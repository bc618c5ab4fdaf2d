package queue

import (
	"context"
	"sync"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/schema"
)

// feedBytes is how far a reader may fall behind before it loses events.
const feedBytes = 8 << 20

// Feed stands between a program's events and a reader that may be slow.
type Feed struct {
	mu      sync.Mutex
	events  []schema.Event
	size    int
	count   int64
	dropped *schema.Event
	closed  bool
	claim   *budget.Claim

	wake, done chan struct{}
}

// NewFeed passes events to deliver in order, in batches, from one goroutine.
// After an error from deliver, the rest are dropped. So are those for which the budget of ctx has no room.
func NewFeed(ctx context.Context, deliver func([]schema.Event) error) *Feed {
	f := &Feed{claim: budget.Of(ctx).Sibling(), wake: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(f.done)
		for range f.wake {
			events, size, last := f.take()
			if len(events) > 0 && deliver(events) != nil || last {
				return
			}
			f.claim.Give(int64(size))
		}
	}()
	return f
}

// Push never blocks. It numbers an event that has no number, so that a reader
// sees a gap where events were dropped.
func (f *Feed) Push(e schema.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count++; e.Seq == 0 {
		e.Seq = f.count
	}
	const overhead = 200
	size := overhead + len(e.Text) + len(e.Bytes)
	for _, value := range e.Output {
		size += len(value)
	}
	if f.closed || f.size > feedBytes || !f.claim.Try(int64(size)) {
		f.dropped = &schema.Event{Type: schema.EventStdout, ID: e.ID, Attempt: e.Attempt, Seq: e.Seq + 1}
		return
	}
	f.events, f.size, f.dropped = append(f.events, e), f.size+size, nil
	signal(f.wake)
}

func (f *Feed) take() (events []schema.Event, size int, last bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	events, size = f.events, f.size
	f.events, f.size = nil, 0
	return events, size, f.closed
}

// Close waits until what was pushed has been delivered. If the last events were
// dropped, an empty one follows to show the gap.
func (f *Feed) Close() {
	f.mu.Lock()
	if f.dropped != nil && !f.closed {
		f.events = append(f.events, *f.dropped)
	}
	f.closed = true
	signal(f.wake)
	f.mu.Unlock()
	<-f.done
	f.claim.Close()
}
