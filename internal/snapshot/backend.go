package snapshot

import (
	"context"
	"time"
)

// Kind is a class of stored objects.
type Kind string

// The kinds of objects in a scope.
const (
	Chunks    Kind = "chunks"
	Manifests Kind = "manifests"
	// Writers holds a lease for each write in progress.
	Writers Kind = "writers"
	// Sweeps holds a lease for each collection in progress, with the chunks that it may delete.
	Sweeps Kind = "sweeps"
)

// MaxObject bounds the size of a stored object.
const MaxObject = 8 << 20

// Key names an object. Its fields are safe in a path and in a NATS subject.
type Key struct {
	Scope
	Kind Kind
	Name string
}

func (s Scope) key(kind Kind, name string) Key { return Key{s, kind, name} }

// Info describes an object.
type Info struct {
	Size    int64
	Written time.Time
}

// Urgency says how far a write may reach into the room that a back end holds back.
type Urgency int

const (
	// Ordinary is for a write whose failure loses nothing.
	Ordinary Urgency = iota
	// Urgent is for one without which a session loses its memory.
	Urgent
	// Vital is for one without which a session is lost.
	Vital
)

type urgencyKey struct{}

// UrgencyOf returns that of a call to Put.
func UrgencyOf(ctx context.Context) Urgency {
	urgency, _ := ctx.Value(urgencyKey{}).(Urgency)
	return urgency
}

// SetUrgency is to be called before anything is written.
func (w *Writer) SetUrgency(u Urgency) { w.urgency = u }

func (w *Writer) put(ctx context.Context, key Key, data []byte) error {
	return w.store.backend.Put(context.WithValue(ctx, urgencyKey{}, w.urgency), key, data)
}

// Backend keeps objects. Every call sees all writes and deletions that ended
// before it began, except that Get may return a deleted chunk. No call waits for ever.
type Backend interface {
	// Put stores or replaces an object, whole or not at all. It may return ErrFull,
	// but only for chunks and manifests if it has the choice.
	Put(ctx context.Context, key Key, data []byte) error
	// Get returns an object, or ErrNotFound.
	Get(ctx context.Context, key Key) ([]byte, error)
	// Stat describes an object, or returns ErrNotFound. Except for a chunk, it also
	// gives the age of what an interrupted Put has left.
	Stat(ctx context.Context, key Key) (Info, error)
	// Delete removes an object, if it is there.
	Delete(ctx context.Context, key Key) error
	// List returns the keys of one kind in a scope, or all keys of the tier if the
	// tenant is empty. It includes what interrupted calls of Put have left.
	List(ctx context.Context, scope Scope, kind Kind) ([]Key, error)
}

// Filler is a Backend whose Get can use the caller's memory, if that is enough.
type Filler interface {
	GetInto(ctx context.Context, key Key, room []byte) ([]byte, error)
}
