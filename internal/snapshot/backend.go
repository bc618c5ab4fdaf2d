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
