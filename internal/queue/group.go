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
)

// group lets one process's writes to a stream share a sync. A stream with a single copy syncs each message by
// itself, but an atomic batch once. A replicated one needs no group, since its Raft log shares syncs.
//
// A write that finds none under way leaves at once. Those that come meanwhile leave together when it has ended.
type group struct {
	store  *store
	stream string
	// allowed is set while the stream is known to take atomic batches.
	allowed atomic.Bool

	mu      sync.Mutex
	busy    bool
	waiting []*groupedWrite

	// NATS first stages a batch in files, which it may sync too, so only timing tells from which size one
	// pays. These are how long a single write and a batch take at best. They belong to whoever has set busy.
	single, batch time.Duration
}

type groupedWrite struct {
	ctx  context.Context
	msg  *nats.Msg
	done chan struct{}
	seq  uint64
	err  error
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
	g.mu.Lock()
	if !g.busy {
		g.busy = true
		g.mu.Unlock()
		began := time.Now()
		seq, err := g.store.writeAlone(ctx, msg)
		if err == nil {
			noteBest(&g.single, time.Since(began))
		}
		if writes := g.take(); len(writes) > 0 {
			go g.drain(writes)
		}
		return seq, err
	}
	w := &groupedWrite{ctx: ctx, msg: msg, done: make(chan struct{})}
	g.waiting = append(g.waiting, w)
	g.mu.Unlock()
	select {
	case <-w.done:
		return w.seq, w.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// noteBest follows a quicker time at once, and slower ones by degrees.
func noteBest(best *time.Duration, took time.Duration) {
	if *best == 0 {
		*best = took
	}
	*best = min(took, *best+*best/16)
}

// take returns the next writes that are still wanted. If there are none, the group is no longer busy.
func (g *group) take() (writes []*groupedWrite) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = slices.DeleteFunc(g.waiting, func(w *groupedWrite) bool { return w.ctx.Err() != nil })
	n := min(len(g.waiting), mostInGroup)
	writes, g.waiting, g.busy = g.waiting[:n:n], g.waiting[n:], n > 0
	if len(g.waiting) == 0 {
		g.waiting = nil
	}
	return writes
}

func (g *group) drain(writes []*groupedWrite) {
	for ; len(writes) > 0; writes = g.take() {
		if len(writes) == 1 {
			g.writeEach(writes)
		} else if time.Duration(len(writes))*g.single < g.batch {
			g.batch -= g.batch / 256 // One slow batch is not to be the last.
			g.writeEach(writes)
		} else if !g.writeBatch(writes) {
			g.writeEach(writes)
		}
	}
}

func (g *group) writeEach(writes []*groupedWrite) {
	one := func(w *groupedWrite) {
		w.seq, w.err = g.store.writeAlone(w.ctx, w.msg)
		close(w.done)
	}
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
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	last, err := g.store.writeAlone(ctx, msg)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return false
	}
	if err == nil {
		noteBest(&g.batch, time.Since(began))
	}
	for i, w := range writes {
		if w.err = err; err == nil {
			w.seq = last - uint64(len(writes)-1-i)
		}
		close(w.done)
	}
	return true
}
