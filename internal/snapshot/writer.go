package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

var errEnded = errors.New("the snapshot was already committed or aborted")

// Writer makes one snapshot, and is a Sink. After any failure Commit fails too.
type Writer struct {
	store   *Store
	scope   Scope
	guard   guard
	quota   int64
	urgency Urgency
	rewrite bool

	// ctx bounds the uploads, which outlast the calls that start them. Its cause is the first failure.
	ctx  context.Context
	fail context.CancelCauseFunc
	// slots bounds the chunks in flight, and busy waits for them.
	slots  chan struct{}
	busy   sync.WaitGroup
	stored atomic.Int64

	mu    sync.Mutex
	parts []*partWriter
	// refs has each chunk of the snapshot once. One in flight is complete when busy is.
	refs map[Chunk]ref
}

var _ Sink = (*Writer)(nil)

// Begin starts a snapshot. Nothing that exists changes until Commit.
func (s *Store) Begin(scope Scope) *Writer {
	w := &Writer{store: s, scope: scope, guard: guard{store: s, scope: scope}, slots: make(chan struct{}, parallel), refs: map[Chunk]ref{}}
	w.ctx, w.fail = context.WithCancelCause(context.Background())
	_ = w.check(scope.check())
	return w
}

// Abort ends the write and leaves its chunks to collection. After Commit it does
// nothing. A write that is merely dropped delays collection in its scope by a minute.
func (w *Writer) Abort() {
	w.fail(errEnded)
	w.busy.Wait()
	w.guard.release(w.ctx)
	w.store.meters.settle(w, nil)
}

// check records a failure, and returns the first that there was.
func (w *Writer) check(err error) error {
	if err != nil {
		w.fail(err)
	}
	return context.Cause(w.ctx)
}

// spawn runs a step in the background, once there is room for one more chunk in memory.
func (w *Writer) spawn(ctx context.Context, data []byte, step func(data []byte) error) error {
	if err := w.acquire(ctx, w.slots); err != nil {
		return err
	}
	if err := w.acquire(ctx, w.store.uploads); err != nil {
		<-w.slots
		return err
	}
	buffer := borrow(len(data))
	copy(*buffer, data)
	w.busy.Go(func() {
		_ = w.check(step(*buffer))
		buffers.Put(buffer)
		<-w.store.uploads
		<-w.slots
	})
	return nil
}

func (w *Writer) acquire(ctx context.Context, slots chan struct{}) error {
	if err := w.check(ctx.Err()); err != nil {
		return err
	}
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
	case <-w.ctx.Done():
	}
	return w.check(ctx.Err())
}

// claim reports whether the snapshot had no such chunk so far.
func (w *Writer) claim(c Chunk) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, had := w.refs[c]
	if !had {
		w.refs[c] = ref{}
	}
	return !had
}

// Rewrite has Add store even the chunks that the scope has, which mends any that
// are damaged. Call it before writing anything.
func (w *Writer) Rewrite() { w.rewrite = true }

// upload stores a chunk, unless the scope has it.
func (w *Writer) upload(c Chunk, data []byte) error {
	if !w.claim(c) {
		return nil
	}
	r, found, err := w.guard.find(w.ctx, c)
	if err != nil {
		return err
	}
	if found && !w.rewrite {
		return w.admit(w.ctx, r)
	}
	buffer := borrow(len(data))
	defer buffers.Put(buffer)
	packed := encoder().EncodeAll(data, (*buffer)[:0])
	r = ref{Chunk: c, Stored: uint32(len(packed))}
	for w.guard.isDoomed(r) {
		r.Salt = 1 + rand.Uint32N(math.MaxUint32)
	}
	if err := cmp.Or(w.admit(w.ctx, r), w.ctx.Err()); err != nil {
		return err
	}
	if err := w.put(w.ctx, w.scope.key(Chunks, r.name()), packed); err != nil {
		return fmt.Errorf("store a chunk: %w", err)
	}
	w.stored.Add(int64(len(packed)))
	return nil
}

// admit makes a chunk part of the snapshot, if the quota allows.
func (w *Writer) admit(ctx context.Context, r ref) error {
	if err := w.charge(ctx, r.id(), int64(r.Stored)); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refs[r.Chunk] = r
	return nil
}
