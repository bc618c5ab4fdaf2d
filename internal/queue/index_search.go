package queue

import (
	"container/heap"
	"context"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/schema"
)

// clockSkew is how far the clock that says when an execution was created may be ahead of NATS's.
const clockSkew = time.Second

// search goes through several indexes at once, from the newest execution back.
type search struct {
	// all and oneOf are as in block.matching, and since and until bound the times, inclusively.
	all, oneOf   []term
	since, until int64
	// rowOf is for a message that has no row yet.
	rowOf func(*jetstream.RawStreamMsg) (row, error)
	// read returns the execution of a row that may match. One with no id is passed over, for good if it is gone.
	read func(*jetstream.RawStreamMsg) (_ schema.Execution, gone bool, _ error)

	leads leads
}

// lead is a row, or a block that may have some. Nothing in it is newer than created.
type lead struct {
	created int64
	index   *index
	block   *block
	kind    leadKind
	place   uint16
}

type leadKind uint8

const (
	unreadBlock leadKind = iota
	readBlock
	oneRow
)

// leads is a heap, with the newest on top.
type leads []lead

func (l leads) Len() int      { return len(l) }
func (l leads) Swap(i, j int) { l[i], l[j] = l[j], l[i] }
func (l *leads) Push(x any)   { *l = append(*l, x.(lead)) }

// Less has the later of two blocks first, since reading that may tell how old the other is.
func (l leads) Less(i, j int) bool {
	return l[i].created > l[j].created || l[i].created == l[j].created && l[i].block.base > l[j].block.base
}

func (l *leads) Pop() any {
	last := (*l)[len(*l)-1]
	*l = (*l)[:len(*l)-1]
	return last
}

// run returns so many executions, or all if there are fewer. None that it leaves out is as new as one that it returns.
func (s *search) run(ctx context.Context, indexes []*index, count int) (found []schema.Execution, err error) {
	var following errgroup.Group
	for _, x := range indexes {
		following.Go(func() error { return x.follow(ctx) })
	}
	if err := following.Wait(); err != nil {
		return nil, err
	}
	for _, x := range indexes {
		s.addBlocks(x)
	}
	heap.Init(&s.leads)
	for len(found) < count && len(s.leads) > 0 {
		rows, err := s.nextRows(ctx, count-len(found))
		if err != nil {
			return nil, err
		}
		if found, err = s.readRows(ctx, rows, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (s *search) addBlocks(x *index) {
	x.mu.Lock()
	defer x.mu.Unlock()
	stored := int64(math.MaxInt64 - clockSkew)
	for i := len(x.blocks) - 1; i >= 0; i-- {
		b := x.blocks[i]
		l := lead{created: b.newest, index: x, block: b, kind: readBlock}
		if b.count < blockSize {
			l.created, l.kind = max(b.newest, stored+int64(clockSkew)), unreadBlock
		}
		if stored = min(stored, b.stored); l.created >= s.since && (l.kind == unreadBlock || b.oldest <= s.until) {
			s.leads = append(s.leads, l)
		}
	}
}

// nextRows goes past the count for rows that are as new as the last.
func (s *search) nextRows(ctx context.Context, count int) (rows []lead, err error) {
	for len(s.leads) > 0 && (len(rows) < count || s.leads[0].created >= rows[len(rows)-1].created) {
		switch l := heap.Pop(&s.leads).(lead); l.kind {
		case oneRow:
			rows = append(rows, l)
		case readBlock:
			s.addRows(l)
		case unreadBlock:
			if err := s.fill(ctx, l); err != nil {
				return nil, err
			}
		}
	}
	return rows, nil
}

// fill reads a block, unless what has been read meanwhile shows that it can wait.
func (s *search) fill(ctx context.Context, l lead) error {
	x, b := l.index, l.block
	x.mu.Lock()
	bound := l.created
	if after := x.blockOf(b.base + blockSize); after != nil && after.stored < math.MaxInt64 {
		b.stored = min(b.stored, after.stored)
		bound = max(b.newest, after.stored+int64(clockSkew))
	}
	x.mu.Unlock()
	if bound >= l.created {
		if err := x.fill(ctx, b, s.rowOf); err != nil {
			return err
		}
		x.mu.Lock()
		bound, l.kind = b.newest, readBlock
		x.mu.Unlock()
	}
	if l.created = bound; bound >= s.since {
		heap.Push(&s.leads, l)
	}
	return nil
}

func (s *search) addRows(l lead) {
	l.index.mu.Lock()
	defer l.index.mu.Unlock()
	if !l.block.mayMatch(s.all, s.oneOf) {
		return
	}
	matching := l.block.matching(s.all, s.oneOf)
	for place := range matching.all {
		if created := l.block.created[place]; created >= s.since && created <= s.until && l.block.base+place >= l.index.first {
			heap.Push(&s.leads, lead{created, l.index, l.block, oneRow, uint16(place)})
		}
	}
}

func (s *search) readRows(ctx context.Context, rows []lead, found []schema.Execution) ([]schema.Execution, error) {
	executions := make([]schema.Execution, len(rows))
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(parallelReads)
	for i, l := range rows {
		reading.Go(func() error {
			msg, err := l.index.get(ctx, l.block.base+uint64(l.place))
			gone := msg == nil
			if msg != nil {
				executions[i], gone, err = s.read(msg)
			}
			// A leaf that made old results seem new would push other tiers' off the page.
			if e := executions[i]; e.ID != "" && !e.CreatedAt.Equal(time.Unix(0, l.created)) {
				executions[i], gone = schema.Execution{}, true
			}
			if gone && err == nil {
				l.index.mu.Lock()
				defer l.index.mu.Unlock()
				l.block.listed.remove(uint64(l.place))
			}
			return err
		})
	}
	err := reading.Wait()
	for _, e := range executions {
		if e.ID != "" {
			found = append(found, e)
		}
	}
	return found, err
}
