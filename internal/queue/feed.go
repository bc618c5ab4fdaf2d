package queue

import (
	"sync"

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

	wake, done chan struct{}
}

// NewFeed passes events to deliver in order, in batches, from one goroutine.
// After an error from deliver, the rest are dropped.
func NewFeed(deliver func([]schema.Event) error) *Feed {
	f := &Feed{wake: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(f.done)
		for range f.wake {
			events, last := f.take()
			if len(events) > 0 && deliver(events) != nil || last {
				return
			}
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
	if f.closed || f.size > feedBytes {
		f.dropped = &schema.Event{Type: schema.EventStdout, ID: e.ID, Attempt: e.Attempt, Seq: e.Seq + 1}
		return
	}
	const overhead = 200
	f.size += overhead + len(e.Text) + len(e.Bytes)
	for _, value := range e.Output {
		f.size += len(value)
	}
	f.events, f.dropped = append(f.events, e), nil
	signal(f.wake)
}

func (f *Feed) take() ([]schema.Event, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	events := f.events
	f.events, f.size = nil, 0
	return events, f.closed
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
}
