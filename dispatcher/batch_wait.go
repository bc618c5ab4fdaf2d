package dispatcher

import (
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// wakeUps is how many of a batch's may be waiting to be read.
	wakeUps = 256
	// maxHeld bounds the results that a batch keeps in memory until their turn.
	maxHeld = 4 << 20
	// sweepEvery is how late a batch may notice a queue timeout.
	sweepEvery = 100 * time.Millisecond
	// sampled is how many of the oldest members, and of the others, are read at each recheck.
	sampled = 16
)

func (b *batch) watchFor(m *member, ref queue.Ref) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	watch, err := b.d.queue.Results.WatchOn(ref, b.stored)
	if err == nil {
		m.ref, m.watch, m.heard, b.watched[ref.ID] = ref, watch, false, m
	}
	return err
}

// unwatch needs the lock held.
func (b *batch) unwatch(m *member) {
	if m.watch != nil {
		m.watch.Close()
		m.watch, m.heard = nil, false
		delete(b.watched, m.ref.ID)
	}
}

// release drops a member's result from memory. The lock must be held.
func (b *batch) release(m *member) {
	b.holding.Give(m.size)
	b.held -= m.size
	m.record, m.size = queue.Record{}, 0
}

// listen ends members as their results are stored. It never waits for the caller.
func (b *batch) listen() {
	for {
		select {
		case msg := <-b.stored:
			b.hear(msg)
		case <-b.ctx.Done():
			return
		}
	}
}

func (b *batch) hear(msg *nats.Msg) {
	b.mu.Lock()
	defer b.mu.Unlock()
	m := b.watched[queue.WatchedID(msg)]
	if m == nil || m.heard {
		return
	}
	record, err := m.watch.Record(msg)
	if err != nil {
		m.due = time.Now()
	}
	if err != nil || record.State != queue.Done {
		return
	}
	if size := int64(len(msg.Data)); b.held+size <= maxHeld && b.holding.Try(size) {
		m.record, m.size, b.held = record, size, b.held+size
	}
	if m.heard = true; m.accepted {
		b.end(m, nil)
	}
}

// sweep looks for what no wake-up announces. Reading each member's record at each
// recheck would cost more than the jobs do, so it reads those past their queue timeouts
// and a sample of the others, and all only once it knows that wake-ups were missed.
func (b *batch) sweep() {
	oldest, sampleAt := 0, time.Now().Add(recheck)
	for queue.Sleep(b.ctx, sweepEvery) {
		b.mu.Lock()
		if time.Now().After(sampleAt) {
			oldest, sampleAt = b.sample(oldest), time.Now().Add(recheck)
		}
		due := b.dueNow()
		b.mu.Unlock()
		var reading errgroup.Group
		reading.SetLimit(2 * sampled)
		for _, m := range due {
			reading.Go(func() error { b.check(m); return nil })
		}
		_ = reading.Wait()
	}
}

// sample makes some members due, and returns the index of the first that has yet to end.
func (b *batch) sample(oldest int) int {
	for oldest < len(b.members) && b.members[oldest].over {
		oldest++
	}
	for i, left := oldest, min(sampled, b.underWay); i < len(b.members) && left > 0; i++ {
		if m := &b.members[i]; m.accepted && !m.over {
			m.due, left = time.Time{}, left-1
		}
	}
	left := sampled
	for _, m := range b.watched { // A map's order is random.
		if m.due, left = (time.Time{}), left-1; left == 0 {
			break
		}
	}
	return oldest
}

func (b *batch) dueNow() (due []*member) {
	now, missed := time.Now(), false
	for _, m := range b.watched {
		if m.unannounced {
			missed = true
			b.end(m, nil)
		} else if m.accepted && !m.due.After(now) {
			due = append(due, m)
		}
	}
	if missed {
		due = due[:0]
		for _, m := range b.watched {
			if m.accepted {
				due = append(due, m)
			}
		}
	}
	return due
}

// check reads a member's record, and ends a job that no worker will.
func (b *batch) check(m *member) {
	b.mu.Lock()
	e, over := execution{ref: m.ref, job: m.job}, m.over
	b.mu.Unlock()
	if over || b.ctx.Err() != nil {
		return
	}
	err := b.d.settle(b.ctx, &e)
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, final := errors.AsType[*schema.Error](err); final || errors.Is(err, queue.ErrFormat) {
		b.end(m, err)
	}
	// Its wake-up has until the next sweep.
	m.unannounced = err == nil && e.done()
	if m.due = time.Now().Add(recheck); err == nil && time.Now().Before(e.job.Deadline) {
		m.due = e.job.Deadline
	}
}
