package queue

import (
	"context"
	"errors"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

// store reads and writes JetStream's streams.
type store struct {
	*Conn
	js      jetstream.JetStream
	handles sync.Map // a stream's name to its jetstream.Stream

	snapshots *Snapshots
}

func (s *store) stream(ctx context.Context, name string) (jetstream.Stream, error) {
	if known, ok := s.handles.Load(name); ok {
		return known.(jetstream.Stream), nil
	}
	stream, err := s.js.Stream(ctx, name)
	if err == nil {
		s.handles.Store(name, stream)
	}
	return stream, err
}

// onStream makes one bounded request to a stream.
func onStream[T any](ctx context.Context, s *store, name string, do func(context.Context, jetstream.Stream) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.stream(ctx, name)
	if err != nil {
		return *new(T), err
	}
	return do(ctx, stream)
}

// last returns the newest message that matches filter, or nil. The stream's
// leader answers, so the message is never stale.
func (s *store) last(ctx context.Context, name, filter string) (*jetstream.RawStreamMsg, error) {
	return orNil(onStream(ctx, s, name, func(ctx context.Context, stream jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return stream.GetLastMsgForSubject(ctx, filter)
	}))
}

// next returns the first message from seq on that matches filter, or nil.
func (s *store) next(ctx context.Context, name, filter string, seq uint64) (*jetstream.RawStreamMsg, error) {
	return orNil(onStream(ctx, s, name, func(ctx context.Context, stream jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(filter))
	}))
}

// scan visits the messages after a sequence number that match filter, and returns
// the number of the last. It passes over those that cannot be read.
func (s *store) scan(ctx context.Context, name, filter string, after uint64, visit func(*jetstream.RawStreamMsg) error) (uint64, error) {
	for {
		msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) { return s.next(ctx, name, filter, after+1) })
		if msg == nil {
			return after, err
		}
		if err := visit(msg); err != nil && !errors.Is(err, ErrFormat) {
			return after, err
		}
		after = msg.Sequence
	}
}

func orNil(msg *jetstream.RawStreamMsg, err error) (*jetstream.RawStreamMsg, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

func (s *store) purge(ctx context.Context, name string, what ...jetstream.StreamPurgeOpt) error {
	_, err := onStream(ctx, s, name, func(ctx context.Context, stream jetstream.Stream) (any, error) {
		return nil, stream.Purge(ctx, what...)
	})
	return err
}

func (s *store) delete(ctx context.Context, name string, seq uint64) error {
	_, err := onStream(ctx, s, name, func(ctx context.Context, stream jetstream.Stream) (any, error) {
		return nil, stream.DeleteMsg(ctx, seq)
	})
	return err
}
