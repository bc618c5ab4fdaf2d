// Package snapshot stores snapshots: named streams of bytes, called parts, and a
// manifest. Parts are cut into chunks, which are named by SHA-256, compressed, and
// shared among the snapshots of one tenant on one tier.
//
// docs/internals.md describes the format, and why collection is safe.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/sandfleet/sandfleet/schema"
)

// Each failure that is not the back end's own is one of these.
var (
	// ErrNotFound means that the scope has no such snapshot, or the snapshot no such part.
	ErrNotFound = errors.New("not found")
	// ErrMissing means that a chunk that a snapshot needs is not in the store.
	ErrMissing = errors.New("a chunk is missing from the snapshot store")
	// ErrDamaged means that a chunk or a manifest is not what was written.
	ErrDamaged = errors.New("data in the snapshot store is damaged")
	// ErrNewer means that a manifest is in a format that this release cannot read.
	ErrNewer = errors.New("a later release wrote the snapshot; upgrade this process")
	// ErrFull means that the store has no room.
	ErrFull = errors.New("the snapshot store is full")
	// ErrQuota means that the tenant has no room.
	ErrQuota = errors.New("the tenant's snapshots would pass its max_store_mb")
)

// Scope is one tenant on one tier. Nothing is shared between scopes.
type Scope struct {
	Tenant string      `json:"tenant"`
	Tier   schema.Tier `json:"tier"`
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// plain reports whether a name is safe in a path and in a NATS subject.
func plain(name string) bool { return len(name) <= 128 && plainName.MatchString(name) }

const plainRule = "1 to 128 letters, digits, hyphens and underscores"

func (s Scope) check() error {
	if !plain(s.Tenant) {
		return fmt.Errorf("the tenant %q is not %s", s.Tenant, plainRule)
	}
	if !slices.Contains(schema.Tiers(), s.Tier) {
		return fmt.Errorf("there is no tier %q", s.Tier)
	}
	return nil
}

// Sink takes the parts of a snapshot. Several parts may be written at once.
type Sink interface {
	// Put stores a part, cut at every MiB. Chunks that are all zeros store nothing.
	// The cache keeps the part as one file, so Source.File has nothing to assemble.
	Put(ctx context.Context, name string, content io.Reader) error
	// Part begins a part for a producer that chooses its own cuts, and knows what
	// has not changed.
	Part(name string) PartWriter
}

// PartWriter appends to a part in the order of the calls, from one goroutine.
type PartWriter interface {
	// Add appends at most MaxChunk bytes, and does not keep data. The upload goes
	// on in the background, so a later call or Commit may be the one to fail.
	Add(ctx context.Context, data []byte) (Chunk, error)
	// Reuse appends a chunk of an earlier snapshot of the scope. If the store no
	// longer has it, Reuse appends nothing and returns false.
	Reuse(ctx context.Context, chunk Chunk) (bool, error)
	// Zeros appends n zeros, which store nothing.
	Zeros(n int64)
}

// Source gives the parts of a snapshot. It is safe for concurrent use.
type Source interface {
	// Open reads a part for as long as ctx lasts. No byte is returned unverified.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Has reports whether there is such a part.
	Has(name string) bool
	// File returns a part as a sparse local file, which all who ask share and none
	// may change. It stays at path until release is called.
	File(ctx context.Context, name string) (path string, release func(), err error)
}
