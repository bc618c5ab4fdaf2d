package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// pick says which of the messages that match a filter to read.
type pick string

const (
	// oldest is a subject's true message. NATS sends an answer to any subject that
	// the asker names, so another tier's worker can add to a subject. But an answer
	// has no rollup header, so it never comes before what Put wrote.
	oldest pick = "next_by_subj"
	newest pick = "last_by_subj"
)

// Get implements snapshot.Backend.
func (s *Snapshots) Get(ctx context.Context, key snapshot.Key) ([]byte, error) {
	return s.GetInto(ctx, key, nil)
}

// GetInto implements snapshot.Filler.
func (s *Snapshots) GetInto(ctx context.Context, key snapshot.Key, room []byte) ([]byte, error) {
	head, o, err := s.head(ctx, key)
	if err != nil {
		return nil, err
	}
	data := append(slices.Grow(room[:0], o.size), head.Data...)
	for n := 0; n < o.slices && len(data) <= o.size; n++ {
		slice, err := s.readSlice(ctx, key.Tier, o.slice(key, n))
		if errors.Is(err, snapshot.ErrNotFound) {
			err = s.whyNoSlice(ctx, key, head)
		}
		if err != nil {
			return nil, err
		}
		data = append(data, slice...)
	}
	return data, nil
}

// whyNoSlice tells an object that was deleted while it was read from one that is damaged.
func (s *Snapshots) whyNoSlice(ctx context.Context, key snapshot.Key, head *snapshotMessage) error {
	now, _, err := s.head(ctx, key)
	if err != nil {
		return err
	}
	if now.Sequence != head.Sequence {
		return snapshot.ErrNotFound
	}
	return fmt.Errorf("%w: NATS has lost a piece of %s", snapshot.ErrDamaged, key.Name)
}

// Stat implements snapshot.Backend.
func (s *Snapshots) Stat(ctx context.Context, key snapshot.Key) (snapshot.Info, error) {
	msg, o, err := s.head(ctx, key)
	// Slices without a head have an age too, by which they are deleted.
	if errors.Is(err, snapshot.ErrNotFound) && key.Kind != snapshot.Chunks {
		msg, err = s.read(ctx, key.Tier, newest, objectSubject(key, "*"))
	}
	if err != nil {
		return snapshot.Info{}, err
	}
	return snapshot.Info{Size: int64(o.size), Written: msg.Time}, nil
}

// snapshotMessage is a stored message, as JetStream's API gives it.
type snapshotMessage struct {
	Sequence uint64    `json:"seq"`
	Header   []byte    `json:"hdrs"`
	Data     []byte    `json:"data"`
	Time     time.Time `json:"time"`
}

// header returns the value of objectHeader, which is empty in a message that no Put wrote.
func (m *snapshotMessage) header() string {
	if len(m.Header) == 0 {
		return ""
	}
	header, _ := nats.DecodeHeadersMsg(m.Header)
	return header.Get(objectHeader)
}

func (s *Snapshots) head(ctx context.Context, key snapshot.Key) (*snapshotMessage, object, error) {
	msg, err := s.read(ctx, key.Tier, oldest, objectSubject(key, "head"))
	if err != nil {
		return nil, object{}, err
	}
	header := msg.header()
	if header == "" {
		return nil, object{}, snapshot.ErrNotFound
	}
	var o object
	_, err = fmt.Sscanf(header, objectShape, &o.size, &o.slices, &o.tag)
	if err != nil || o.size < 0 || o.size > snapshot.MaxObject || o.slices > o.size || !plainName.MatchString(o.tag) {
		return nil, object{}, fmt.Errorf("%w: the head of %s is malformed", snapshot.ErrDamaged, key.Name)
	}
	return msg, o, nil
}

// readSlice tries a direct get first, which any replica answers. A slice never
// changes, but a replica may not have it yet.
func (s *Snapshots) readSlice(ctx context.Context, tier schema.Tier, subject string) ([]byte, error) {
	if data := s.getDirectly(ctx, tier, subject); data != nil {
		return data, nil
	}
	msg, err := s.read(ctx, tier, oldest, subject)
	if err != nil {
		return nil, err
	}
	return msg.Data, nil
}

// read asks the stream's leader for a message. The client library would make a
// direct get of it, since the stream allows those.
func (s *Snapshots) read(ctx context.Context, tier schema.Tier, which pick, filter string) (*snapshotMessage, error) {
	question, err := json.Marshal(map[pick]string{which: filter})
	if err != nil {
		return nil, err
	}
	done, err := s.transfer(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	msg, err := onSnapshots(ctx, s.store, tier, func(ctx context.Context, _ jetstream.Stream) (*snapshotMessage, error) {
		reply, err := s.store.nc.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+snapshotsStream(tier), question)
		if err != nil {
			return nil, err
		}
		var answer struct {
			Message *snapshotMessage    `json:"message"`
			Error   *jetstream.APIError `json:"error"`
		}
		if err := json.Unmarshal(reply.Data, &answer); err != nil {
			return nil, err
		}
		if answer.Error != nil && answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
			return nil, answer.Error
		}
		return answer.Message, nil
	})
	if err != nil {
		return nil, fmt.Errorf("read from NATS: %w", err)
	}
	if msg == nil {
		return nil, snapshot.ErrNotFound
	}
	return msg, nil
}
