package queue

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// store reads and writes JetStream's streams.
type store struct {
	*Conn
	js            jetStreams
	handles       sync.Map // a stream's name to its jetstream.Stream
	listed        sync.Map // a partition to its lanes as they were last listed, by consumer
	groups        sync.Map // a stream's name to its *group
	partitionings sync.Map // a tier to its readPartitioning

	snapshots *Snapshots
	capacity  capacity
	usage     atomic.Pointer[usage]
	results   map[schema.Tier]*resultRoom
	// doubted holds the tiers on which a write got no answer, and stuck each one's stuckStream.
	doubted, stuck sync.Map
	leaves         leaves
}

func dialStore(server Server, role string, log hclog.Logger) (*store, error) {
	nc, err := server.Dial(role, log, nats.CustomInboxPrefix(inbox(role)))
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		nc.Close()
		return nil, err
	}
	s := &store{Conn: &Conn{nc: links{Conn: nc}}, js: jetStreams{JetStream: js}, results: map[schema.Tier]*resultRoom{}}
	for _, tier := range schema.Tiers() {
		s.results[tier] = newResultRoom(s, tier)
	}
	return s, nil
}

// ask makes one call of JetStream's API, for what its client does not offer.
func (s *store) ask(ctx context.Context, api string, wait time.Duration, question, answer any) error {
	data, err := json.Marshal(question)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	reply, err := s.nc.RequestWithContext(ctx, api, data)
	if err != nil {
		return err
	}
	return decodeAnswer(reply.Data, answer)
}

func decodeAnswer(data []byte, answer any) error {
	var refusal struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(data, &refusal); err != nil {
		return err
	}
	if refusal.Error != nil {
		return refusal.Error
	}
	return json.Unmarshal(data, answer)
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
