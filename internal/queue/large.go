package queue

import (
	"context"
	"io"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/schema"
)

// Large is the JSON of a stored body that takes several messages.
type Large struct {
	blobs blobs
	blob  *blob
	// step is the length of each slice but the last.
	step, size int64
}

// open reads the first slice, which is the first to expire, and the last.
func (s blobs) open(ctx context.Context, b *blob) (*Large, error) {
	l := &Large{blobs: s, blob: b}
	first, err := l.slice(ctx, 0)
	if err != nil {
		return nil, err
	}
	last, err := l.slice(ctx, int64(b.Slices-1))
	if err != nil {
		return nil, err
	}
	l.step = int64(len(first))
	if l.size = l.step*int64(b.Slices-1) + int64(len(last)); l.step == 0 || l.size < 0 || l.size > 8*schema.MaxBodyBytes {
		return nil, ErrFormat
	}
	return l, nil
}

func (l *Large) slice(ctx context.Context, n int64) ([]byte, error) {
	msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) {
		return l.blobs.store.last(ctx, l.blobs.stream, l.blobs.subject(l.blob, strconv.FormatInt(n, 10)))
	})
	if err == nil && msg == nil {
		err = ErrGone
	}
	if err != nil {
		return nil, err
	}
	return msg.Data, nil
}

// Size is its length.
func (l *Large) Size() int64 { return l.size }

// From reads it from an offset, and holds one slice at a time.
func (l *Large) From(ctx context.Context, offset int64) io.Reader {
	return &largeReader{Large: l, ctx: ctx, offset: offset}
}

// Decode first waits for room in the budget of ctx.
func (l *Large) Decode(ctx context.Context, v any) error {
	wait := budget.Of(ctx).Take
	if l.blobs.kind == "inputs" {
		wait = budget.Of(ctx).Await
	}
	if err := wait(ctx, l.size); err != nil {
		return err
	}
	return l.decodeNow(ctx, v)
}

func (l *Large) decodeNow(ctx context.Context, v any) error {
	whole := make([]byte, l.size)
	if _, err := io.ReadFull(l.From(ctx, 0), whole); err != nil {
		return err
	}
	if bulk.Decode(whole, v) != nil {
		return ErrFormat
	}
	return nil
}

type largeReader struct {
	*Large
	ctx    context.Context
	offset int64
	unread []byte
}

func (r *largeReader) Read(p []byte) (int, error) {
	if r.offset >= r.size {
		return 0, io.EOF
	}
	if len(r.unread) == 0 {
		slice, err := r.slice(r.ctx, r.offset/r.step)
		if err != nil {
			return 0, err
		}
		if int64(len(slice)) != min(r.step, r.size-r.offset/r.step*r.step) {
			return 0, ErrFormat
		}
		r.unread = slice[r.offset%r.step:]
	}
	n := copy(p, r.unread)
	r.unread, r.offset = r.unread[n:], r.offset+int64(n)
	return n, nil
}
