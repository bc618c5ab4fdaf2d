package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	// maxIndexBytes bounds a dispatcher's indexes. Past it they forget their oldest rows, and read those again when asked.
	maxIndexBytes = 256 << 20
	// parallelReads is how many messages one search asks for at once.
	parallelReads = 8
)

// index is a dispatcher's memory of which messages of one stream are executions, when each was
// created, and hashes of what it can be filtered by. It holds no text, and only says what to read.
type index struct {
	store *store
	in    partition
	// kind is "results" or "jobs".
	kind, stream string
	// bytes counts what all indexes take.
	bytes *atomic.Int64

	// following is held during follow, and guards leavesRead.
	following  sync.Mutex
	leavesRead uint64

	mu sync.Mutex
	// created tells the stream from another of its name.
	created time.Time
	// blocks covers the numbers from first to last, which may have messages.
	blocks      []*block
	first, last uint64
}

// follow learns how far the stream reaches now, and reads its new leaves.
func (x *index) follow(ctx context.Context) error {
	x.following.Lock()
	defer x.following.Unlock()
	info, err := Retry(ctx, func() (*jetstream.StreamInfo, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		stream, err := x.store.js.Stream(ctx, x.stream)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return &jetstream.StreamInfo{}, nil
		} else if err != nil {
			return nil, err
		}
		return stream.CachedInfo(), nil
	})
	if err != nil {
		return err
	}
	first, last := x.cover(info), info.State.LastSeq
	if ttl := info.Config.MaxAge; ttl > 0 && first <= last && time.Since(info.State.FirstTime) > ttl+Lease {
		if first, err = x.skipLasting(ctx, first, last, ttl+Lease); err != nil {
			return err
		}
	}
	x.reach(first, last)
	for x.leavesRead = max(x.leavesRead, first-1); x.kind == "results" && x.leavesRead < last; {
		msg, err := x.next(ctx, x.in.subject("results", leavesTenant, "*"), x.leavesRead+1)
		if err != nil {
			return err
		}
		if msg == nil || msg.Sequence > last {
			x.leavesRead = last
			break
		}
		x.addLeaf(msg)
		x.leavesRead = msg.Sequence
	}
	return nil
}

// cover starts again if the stream is another, and returns its first number of interest.
func (x *index) cover(info *jetstream.StreamInfo) uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !info.Created.Equal(x.created) || info.State.LastSeq < x.last {
		x.drop(len(x.blocks))
		x.created, x.first, x.last, x.leavesRead = info.Created, 0, 0, 0
	}
	return max(x.first, info.State.FirstSeq, 1)
}

// skipLasting passes over the records of jobs that have not ended, which outlast the results around them.
func (x *index) skipLasting(ctx context.Context, first, last uint64, age time.Duration) (uint64, error) {
	for first <= last {
		msg, err := x.next(ctx, x.filter(), first)
		switch {
		case msg == nil || msg.Sequence > last:
			return last + 1, err
		case time.Since(msg.Time) < age:
			return msg.Sequence, nil
		}
		first = msg.Sequence + 1
	}
	return first, nil
}

func (x *index) reach(first, last uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.blocks) > 0 {
		x.drop(min(int(first/blockSize-x.first/blockSize), len(x.blocks)))
	}
	x.first, x.last = first, last
	for base := (first/blockSize + uint64(len(x.blocks))) * blockSize; base <= last; base += blockSize {
		x.blocks = append(x.blocks, newBlock(base))
	}
}

func (x *index) drop(blocks int) {
	for _, b := range x.blocks[:blocks] {
		x.bytes.Add(-b.size())
	}
	x.blocks = slices.Delete(x.blocks, 0, blocks)
}

// blockOf returns nil for a number that the index does not cover.
func (x *index) blockOf(seq uint64) *block {
	if i := seq/blockSize - x.first/blockSize; i < uint64(len(x.blocks)) {
		return x.blocks[i]
	}
	return nil
}

// add takes a row, and when its message was stored if that is known. A search may hold a block that the index has dropped.
func (x *index) add(b *block, r row, stored time.Time) {
	before := b.size()
	if b.add(r); !stored.IsZero() {
		b.stored = min(b.stored, stored.UnixNano())
	}
	if grown := b.size() - before; grown != 0 && b == x.blockOf(b.base) && x.bytes.Add(grown) > maxIndexBytes {
		x.forget()
	}
}

func (x *index) forget() {
	for i := 0; i < len(x.blocks) && x.bytes.Load() > maxIndexBytes/16*15; i++ {
		if old := x.blocks[i]; old.size() > 0 {
			x.bytes.Add(-old.size())
			x.blocks[i] = newBlock(old.base)
			x.blocks[i].stored = old.stored
		}
	}
}

func (x *index) addLeaf(msg *jetstream.RawStreamMsg) {
	rows, _ := unpack(msg.Data, &struct{}{})
	x.mu.Lock()
	defer x.mu.Unlock()
	for r := range rowsIn(rows) {
		if b := x.blockOf(r.seq); b != nil && r.seq < msg.Sequence {
			x.add(b, r, time.Time{})
		}
	}
	if b := x.blockOf(msg.Sequence); b != nil {
		x.add(b, row{seq: msg.Sequence}, msg.Time)
	}
}

// filter leaves out the slices of large results.
func (x *index) filter() string { return x.in.subject(x.kind, ">") }

func (x *index) next(ctx context.Context, filter string, seq uint64) (*jetstream.RawStreamMsg, error) {
	return Retry(ctx, func() (*jetstream.RawStreamMsg, error) { return x.store.next(ctx, x.stream, filter, seq) })
}

// get returns nil if the message is gone.
func (x *index) get(ctx context.Context, seq uint64) (*jetstream.RawStreamMsg, error) {
	return Retry(ctx, func() (*jetstream.RawStreamMsg, error) { return x.store.next(ctx, x.stream, "", seq) })
}

// fill reads the messages of a block that have no row yet.
func (x *index) fill(ctx context.Context, b *block, rowOf func(*jetstream.RawStreamMsg) (row, error)) error {
	b.reading.Lock()
	defer b.reading.Unlock()
	x.mu.Lock()
	gaps := b.gaps(x.first, x.last)
	x.mu.Unlock()
	// step reads one message, and returns the gaps after it.
	step := func(gaps []uint64) ([]uint64, error) {
		msg, err := x.next(ctx, x.filter(), gaps[0])
		if err != nil {
			return nil, err
		}
		absent, found := len(gaps), false
		if msg != nil {
			absent, found = slices.BinarySearch(gaps, msg.Sequence)
		}
		var r row
		if found {
			if r, err = rowOf(msg); err != nil {
				return nil, err
			}
		}
		x.mu.Lock()
		defer x.mu.Unlock()
		for _, seq := range gaps[:absent] {
			x.add(b, row{seq: seq}, time.Time{})
		}
		if !found {
			return gaps[absent:], nil
		}
		r.seq = msg.Sequence
		x.add(b, r, msg.Time)
		return gaps[absent+1:], nil
	}
	if len(gaps) == 0 {
		return nil
	}
	gaps, err := step(gaps) // One read settles a block that is empty.
	if err != nil {
		return err
	}
	var reading errgroup.Group
	for strip := range slices.Chunk(gaps, len(gaps)/parallelReads+1) {
		reading.Go(func() (err error) {
			for len(strip) > 0 && err == nil {
				strip, err = step(strip)
			}
			return err
		})
	}
	return reading.Wait()
}
