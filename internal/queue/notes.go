package queue

import (
	"context"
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
	msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) {
		return n.store.last(ctx, notesStream, noteSubject(tenant, key))
	})
	if msg == nil {
		return nil, err
	}
	return unpack(msg.Data, &struct{}{})
}
