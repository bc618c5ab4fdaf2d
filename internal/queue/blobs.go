package queue

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// blob stands in for a body that is too large for one message.
type blob struct {
	Name   string `json:"name"`
	Slices int    `json:"slices"`
}

// blobs holds one tier's large requests, or its large results.
type blobs struct {
	store        *store
	stream, kind string
	tier         schema.Tier
}

func (s *store) inputs(tier schema.Tier) blobs { return blobs{s, inputsStream(tier), "inputs", tier} }
func (s *store) outputs(tier schema.Tier) blobs {
	return blobs{s, resultsStream(tier), "outputs", tier}
}

func (s blobs) subject(b *blob, slice string) string { return subject(s.kind, s.tier, b.Name, slice) }

// put returns a small body as it is, and stores a large one as a blob. After
// an error the blob names what was stored so far.
func (s blobs) put(ctx context.Context, body []byte, options ...jetstream.PublishOpt) ([]byte, *blob, error) {
	if len(body) <= s.store.sliceBytes() {
		return body, nil, nil
	}
	b := &blob{Name: randomHex(32)}
	for slice := range slices.Chunk(body, s.store.sliceBytes()) {
		if _, err := s.store.publish(ctx, &nats.Msg{Subject: s.subject(b, strconv.Itoa(b.Slices)), Data: slice}, options...); err != nil {
			return nil, b, err
		}
		b.Slices++
	}
	return nil, b, nil
}

// get decodes a body into v, from its blob if it has one.
func (s blobs) get(ctx context.Context, body []byte, b *blob, v any) error {
	for i := 0; b != nil && i < b.Slices; i++ {
		msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) {
			return s.store.last(ctx, s.stream, s.subject(b, strconv.Itoa(i)))
		})
		if err != nil {
			return err
		}
		if msg == nil {
			return ErrGone
		}
		if i == 0 {
			body = make([]byte, 0, min(b.Slices*len(msg.Data), 2*schema.MaxBodyBytes))
		}
		body = append(body, msg.Data...)
	}
	if json.Unmarshal(body, v) != nil {
		return ErrFormat
	}
	return nil
}

// discard frees a blob early. Should that fail, the blob expires.
func (s blobs) discard(b *blob) {
	if b != nil {
		_ = s.store.purge(context.Background(), s.stream, jetstream.WithPurgeSubject(s.subject(b, "*")))
	}
}
