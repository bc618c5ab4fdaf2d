package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The limits of a note.
const (
	notesFor     = 24 * time.Hour
	maxNoteBytes = 256 << 10
)

// Notes holds what dispatchers leave for each other, under keys that may be any text.
type Notes struct{ store *store }

func noteSubject(tenant, key string) string { return "sandfleet.notes." + tenant + "." + digest(key) }

// Put stores or replaces one of a tenant's notes.
func (n Notes) Put(ctx context.Context, tenant, key string, value []byte) error {
	if len(value) > maxNoteBytes {
		return fmt.Errorf("a note of %d bytes is over %d", len(value), maxNoteBytes)
	}
	_, err := n.store.publish(ctx, &nats.Msg{Subject: noteSubject(tenant, key), Data: pack(struct{}{}, value)})
	return err
}

// Get returns nil if there is no such note.
func (n Notes) Get(ctx context.Context, tenant, key string) ([]byte, error) {
	note, err := n.Read(ctx, tenant, key)
	return note.Value, err
}

// Note is one as it was read. Its zero value stands for none.
type Note struct {
	Value []byte
	seq   uint64
}

// Same reports whether nothing was written between two readings.
func (n Note) Same(other Note) bool { return n.seq == other.seq }

// Read is Get for a note that is to be replaced.
func (n Notes) Read(ctx context.Context, tenant, key string) (Note, error) {
	msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) {
		return n.store.last(ctx, notesStream, noteSubject(tenant, key))
	})
	if msg == nil {
		return Note{}, err
	}
	value, err := unpack(msg.Data, &struct{}{})
	return Note{value, msg.Sequence}, err
}

// Replace stores a small note only over the one that was read, and returns the note as it now is.
func (n Notes) Replace(ctx context.Context, tenant, key string, over Note, value []byte) (Note, error) {
	seq, err := n.store.publish(ctx, &nats.Msg{Subject: noteSubject(tenant, key), Data: pack(struct{}{}, value)}, jetstream.WithExpectLastSequencePerSubject(over.seq))
	if errors.Is(err, errConflict) {
		return n.Read(ctx, tenant, key)
	}
	return Note{value, seq}, err
}
