package queue

import (
	"context"
	"io"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/bulk"
)

// Body is a request or a result on its way to the store.
type Body struct {
	json bulk.JSON
	Size int64
}

// Encode returns the body of a value, which must not change until that is stored.
func Encode(v any) (Body, error) {
	encoded, err := bulk.Encode(v)
	return Body{encoded, encoded.Size()}, err
}

// blob stands in for a body that is too large for one message.
type blob struct {
	Name   string `json:"name"`
	Slices int    `json:"slices"`
}

// blobs holds one partition's large requests, or its large results.
type blobs struct {
	store        *store
	stream, kind string
	in           partition
}

func (s *store) inputs(p partition) blobs  { return blobs{s, p.inputs(), "inputs", p} }
func (s *store) outputs(p partition) blobs { return blobs{s, p.results(), "outputs", p} }

func (s blobs) subject(b *blob, slice string) string { return s.in.subject(s.kind, b.Name, slice) }

// put returns a small body as it is, and stores a large one as a blob. After
// an error the blob names what was stored so far.
func (s blobs) put(ctx context.Context, body Body, options ...jetstream.PublishOpt) ([]byte, *blob, error) {
	content, slice := body.json.Reader(), make([]byte, min(body.Size, int64(s.store.sliceBytes())))
	if body.Size == int64(len(slice)) {
		_, err := io.ReadFull(content, slice)
		return slice, nil, err
	}
	if s.kind == "outputs" {
		kept, err := s.store.results[s.in.tier].promise(ctx, body.Size)
		if err != nil {
			return nil, nil, err
		}
		defer kept()
	}
	b := &blob{Name: randomHex(32)}
	for left := body.Size; left > 0; left -= int64(len(slice)) {
		slice = slice[:min(left, int64(len(slice)))]
		_, err := io.ReadFull(content, slice)
		if err == nil {
			_, err = s.store.publish(ctx, &nats.Msg{Subject: s.subject(b, strconv.Itoa(b.Slices)), Data: slice}, options...)
		}
		if err != nil {
			return nil, b, err
		}
		b.Slices++
	}
	return nil, b, nil
}

// get decodes a body into v, from its blob if it has one.
func (s blobs) get(ctx context.Context, body []byte, b *blob, v any) error {
	if b == nil {
		if decode(body, v) != nil {
			return ErrFormat
		}
		return nil
	}
	large, err := s.open(ctx, b)
	if err != nil {
		return err
	}
	return large.Decode(ctx, v)
}

// discard frees a blob early. Should that fail, the blob expires.
func (s blobs) discard(b *blob) {
	if b != nil {
		_ = s.store.purge(context.Background(), s.stream, jetstream.WithPurgeSubject(s.subject(b, "*")))
	}
}
