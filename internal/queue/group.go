package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// mostInGroup is well under the 1,000 messages that NATS allows an atomic batch.
	mostInGroup = 128
	// largestInGroup keeps out the messages for which a second copy costs more than a sync.
	largestInGroup = 32 << 10
	// A batch waits to grow only after one of leastCrowd writes, and to at most mostCrowd.
	leastCrowd, mostCrowd = 6, 16
)

var errCrowdedOut = errors.New("the writes ahead of it got no answer")

// group lets one process's writes to a stream share a sync. A stream with a single copy syncs each message by
// itself, but an atomic batch once. A replicated one needs no group, since its Raft log shares syncs.
//
// A write that finds the stream quiet leaves at once. Those that come meanwhile leave together when it has ended.
type group struct {
	store  *store
	stream string
	// allowed is set while the stream is known to take atomic batches.
	allowed atomic.Bool

	mu      sync.Mutex
	busy    bool
	waiting []*groupedWrite
	// crowd is the size of the batch that left last, or zero if that was no batch. It ended at that time.
	crowd int
	ended time.Time
	// gathered, if set, is to be closed once as many wait.
	gathered chan struct{}

	// NATS first stages a batch in files, which it may sync too, so only timing tells from which size one
	// pays. These are how long a single write and a batch take at best. They belong to whoever has set busy.
	single, batch time.Duration
}

type groupedWrite struct {
	ctx  context.Context
	msg  *nats.Msg
	came time.Time
	done chan struct{}
	seq  uint64
	err  error
}

func (w *groupedWrite) end(seq uint64, err error) {
	w.seq, w.err = seq, err
	close(w.done)
}

// noteGroups finds out from a stream's configuration whether writes to it may be grouped.
func (s *store) noteGroups(config jetstream.StreamConfig) {
	if known, ok := s.groups.Load(config.Name); ok {
		known.(*group).allowed.Store(config.AllowAtomicPublish)
	} else if config.AllowAtomicPublish {
		g := &group{store: s, stream: config.Name}
		g.allowed.Store(true)
		s.groups.LoadOrStore(config.Name, g)
	}
}

// groupFor returns nil for a message that is to be written by itself.
func (s *store) groupFor(msg *nats.Msg) *group {
	var stream string
	switch kind, _ := kindOf(msg.Subject); kind {
	case "jobs":
		stream = partitionOfSubject(msg.Subject).jobs()
	case "results":
		stream = partitionOfSubject(msg.Subject).results()
	}
	if known, ok := s.groups.Load(stream); ok && known.(*group).allowed.Load() && len(msg.Data) <= largestInGroup {
		return known.(*group)
	}
	return nil
}

// write stores a message as writeAlone does, with the same errors.
func (g *group) write(ctx context.Context, msg *nats.Msg) (uint64, error) {
	w := &groupedWrite{ctx: ctx, msg: msg, came: time.Now(), done: make(chan struct{})}
	g.mu.Lock()
	first := !g.busy
	g.busy, g.waiting = true, append(g.waiting, w)
	if g.gathered != nil && len(g.waiting) >= g.crowd {
		close(g.gathered)
		g.gathered = nil
	}
	g.mu.Unlock()
	if first {
		if g.send(g.take()); !g.rest() {
			go g.drain()
		}
	}
	select {
	case <-w.done:
	case <-ctx.Done():
	}
	select {
	case <-w.done:
		return w.seq, w.err
	default:
		return 0, ctx.Err()
	}
}

func (g *group) drain() {
	for g.send(g.take()); !g.rest(); {
		g.send(g.take())
	}
}

// rest ends the group's busy time, unless writes wait.
func (g *group) rest() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.busy, g.ended = len(g.waiting) > 0, time.Now()
	return !g.busy
}

// noteBest follows a quicker time at once, and slower ones by degrees.
func noteBest(best *time.Duration, took time.Duration) {
	if *best == 0 {
		*best = took
	}
	*best = min(took, *best+*best/16)
}

// gather lets a batch that closely follows another grow as large, for a little while. Staging costs
// as much for a few writes as for many, and would take the processor from them. The lock must be held.
func (g *group) gather() {
	if g.crowd < leastCrowd || len(g.waiting) >= g.crowd || time.Since(g.ended) > 2*g.batch {
		return
	}
	gathered := make(chan struct{})
	g.gathered = gathered
	g.mu.Unlock()
	select {
	case <-gathered:
	case <-time.After(2 * g.batch):
	}
	g.mu.Lock()
	g.gathered = nil
}

// take returns the next writes that are still wanted.
func (g *group) take() (writes []*groupedWrite) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.gather()
	g.waiting = slices.DeleteFunc(g.waiting, func(w *groupedWrite) bool {
		if w.ctx.Err() == nil && time.Since(w.came) > requestTimeout {
			w.end(0, errCrowdedOut)
			return true
		}
		return w.ctx.Err() != nil
	})
	n := min(len(g.waiting), mostInGroup)
	writes, g.waiting, g.crowd = g.waiting[:n:n], slices.Clone(g.waiting[n:]), 0
	return writes
}

func (g *group) send(writes []*groupedWrite) {
	switch err := g.store.checkDisk(); {
	case err != nil || len(writes) == 0:
		for _, w := range writes {
			w.end(0, err)
		}
	case len(writes) == 1:
		g.writeEach(writes)
	case time.Duration(len(writes))*g.single < g.batch:
		g.batch -= g.batch / 256 // One slow batch is not to be the last.
		g.writeEach(writes)
	case !g.writeBatch(writes):
		g.writeEach(writes)
	}
}

func (g *group) writeEach(writes []*groupedWrite) {
	one := func(w *groupedWrite) { w.end(g.store.writeAlone(w.ctx, w.msg)) }
	began := time.Now()
	var others sync.WaitGroup
	for _, w := range writes[1:] {
		others.Go(func() { one(w) })
	}
	one(writes[0])
	if others.Wait(); writes[0].err == nil {
		noteBest(&g.single, time.Since(began)/time.Duration(len(writes)))
	}
}

// writeBatch returns false if it is certain that nothing was stored, as when one write's condition failed.
func (g *group) writeBatch(writes []*groupedWrite) (ended bool) {
	g.store.stageInMemory(g.stream)
	began, id := time.Now(), randomHex(16)
	var msg *nats.Msg
	for i, w := range writes {
		msg = &nats.Msg{Subject: w.msg.Subject, Data: w.msg.Data, Header: nats.Header{"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}}
		maps.Copy(msg.Header, w.msg.Header)
		if i < len(writes)-1 && g.store.nc.PublishMsg(msg) != nil {
			return false
		}
	}
	msg.Header.Set("Nats-Batch-Commit", "1")
	last, err := g.store.writeAlone(context.Background(), msg)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return false
	}
	if err == nil {
		noteBest(&g.batch, time.Since(began))
		g.mu.Lock()
		g.crowd = min(len(writes), mostCrowd)
		g.mu.Unlock()
	}
	for i, w := range writes {
		if err == nil {
			w.end(last-uint64(len(writes)-1-i), nil)
		} else {
			w.end(0, err)
		}
	}
	return true
}
