package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// format is the version of everything that this release stores or sends. Adding
// a field that older releases may ignore does not raise it.
const format = 1

var (
	// ErrFormat marks a message that cannot be read.
	ErrFormat = errors.New("unreadable message")
	// ErrNewer marks a message from a later release. It is also an ErrFormat.
	ErrNewer = fmt.Errorf("%w: a later release wrote it; upgrade this process", ErrFormat)
	// ErrGone means that a part of a large body has expired.
	ErrGone = fmt.Errorf("%w: its body has expired", ErrFormat)
)

// pack makes a message: a line with the format's number, a line with the head
// as JSON, and then the body as it is.
func pack(head any, body []byte) []byte {
	line, err := json.Marshal(head)
	if err != nil {
		panic(err) // Heads are this package's own plain structs.
	}
	return slices.Concat([]byte(strconv.Itoa(format)+"\n"), line, []byte("\n"), body)
}

func unpack(data []byte, head any) (body []byte, err error) {
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	version, err := strconv.Atoi(string(first))
	if err != nil {
		return nil, ErrFormat
	}
	if version > format {
		return nil, ErrNewer
	}
	line, body, _ := bytes.Cut(rest, []byte("\n"))
	if json.Unmarshal(line, head) != nil {
		return nil, ErrFormat
	}
	return body, nil
}

// blob stands in for a body that is too large for one message.
type blob struct {
	Name   string `json:"name"`
	Slices int    `json:"slices"`
}

// shelf is where blobs of one kind lie.
type shelf struct {
	stream, kind string
	tier         schema.Tier
}

func inputs(tier schema.Tier) shelf  { return shelf{inputsStream(tier), "inputs", tier} }
func outputs(tier schema.Tier) shelf { return shelf{resultsStream(tier), "outputs", tier} }

func (s shelf) subject(b *blob, slice string) string { return subject(s.kind, s.tier, b.Name, slice) }

// shelve returns a small body as it is, and stores a large one as a blob. After
// an error the blob names what was stored so far.
func (q *Queue) shelve(ctx context.Context, s shelf, body []byte, options ...jetstream.PublishOpt) ([]byte, *blob, error) {
	if len(body) <= q.sliceBytes() {
		return body, nil, nil
	}
	b := &blob{Name: randomHex(32)}
	for slice := range slices.Chunk(body, q.sliceBytes()) {
		if _, err := q.publish(ctx, &nats.Msg{Subject: s.subject(b, strconv.Itoa(b.Slices)), Data: slice}, options...); err != nil {
			return nil, b, err
		}
		b.Slices++
	}
	return nil, b, nil
}

// unshelve decodes a body into v, from its blob if it has one.
func (q *Queue) unshelve(ctx context.Context, s shelf, body []byte, b *blob, v any) error {
	for i := 0; b != nil && i < b.Slices; i++ {
		msg, err := Persist(ctx, func() (*jetstream.RawStreamMsg, error) {
			return q.last(ctx, s.stream, s.subject(b, strconv.Itoa(i)))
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
func (q *Queue) discard(s shelf, b *blob) {
	if b != nil {
		_ = q.purge(context.Background(), s.stream, jetstream.WithPurgeSubject(s.subject(b, "*")))
	}
}
