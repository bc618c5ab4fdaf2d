package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"slices"
)

// Snapshot is a stored snapshot, and a Source.
type Snapshot struct {
	Manifest
	store      *Store
	unverified bool
	head       head
	rows       map[string][]ref
}

var _ Source = (*Snapshot)(nil)

// load reads a snapshot's table.
func (s *Store) load(ctx context.Context, h head) (*Snapshot, error) {
	snap := &Snapshot{Manifest: h.Manifest, store: s, head: h}
	stream := snap.stream(ctx, h.Table)
	defer stream.Close()
	table, err := io.ReadAll(stream)
	if err != nil {
		return nil, err
	}
	if snap.rows, err = decodeTable(h.Parts, table); err != nil {
		return nil, about(h.ID, err)
	}
	return snap, nil
}

// Has implements Source.
func (s *Snapshot) Has(name string) bool {
	_, ok := s.rows[name]
	return ok
}

// Chunks returns the chunks and holes of a part, in order.
func (s *Snapshot) Chunks(name string) []Chunk {
	chunks := make([]Chunk, len(s.rows[name]))
	for i, r := range s.rows[name] {
		chunks[i] = r.Chunk
	}
	return chunks
}

// refs yields every stored chunk that the snapshot needs, some perhaps twice.
func (s *Snapshot) refs() iter.Seq[ref] {
	return func(yield func(ref) bool) {
		for _, rows := range append(slices.Collect(maps.Values(s.rows)), s.head.Table) {
			for _, r := range rows {
				if !r.Hole() && !yield(r) {
					return
				}
			}
		}
	}
}

func (s *Snapshot) part(name string) ([]ref, error) {
	if !s.Has(name) {
		return nil, about(s.head.ID, fmt.Errorf("part %q: %w", name, ErrNotFound))
	}
	return s.rows[name], nil
}

// Open implements Source.
func (s *Snapshot) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	rows, err := s.part(name)
	if err != nil {
		return nil, err
	}
	if file := s.store.cache.open(partKey(s.head.Scope, rows)); file != nil {
		return file, nil
	}
	return s.stream(ctx, rows), nil
}

// OpenUnverified is Open for a caller that checks a digest of the whole part, and so needs none of each chunk.
func (s *Snapshot) OpenUnverified(ctx context.Context, name string) (io.ReadCloser, error) {
	unverified := *s
	unverified.unverified = true
	return unverified.Open(ctx, name)
}

// OpenAt reads a part from an offset on, and fetches no chunk before that.
func (s *Snapshot) OpenAt(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	rows, err := s.part(name)
	if err != nil {
		return nil, err
	}
	for ; len(rows) > 0 && offset >= rows[0].Size; rows = rows[1:] {
		offset -= rows[0].Size
	}
	content := s.stream(ctx, rows)
	if _, err := io.CopyN(io.Discard, content, offset); err != nil {
		return nil, errors.Join(err, content.Close())
	}
	return content, nil
}

// openChunk reads a chunk from the cache, or else from the back end and into the
// cache. Those who ask at the same time cause one download.
func (s *Snapshot) openChunk(ctx context.Context, r ref) (io.ReadCloser, error) {
	cache, key := s.store.cache, chunkKey(s.head.Scope, r.Chunk)
	unlock, err := cache.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if file := cache.open(key); file != nil {
		return file, nil
	}
	buffer := borrow(int(r.Size))
	data, err := s.download(ctx, r, *buffer)
	if err != nil {
		return nil, err
	}
	if !s.unverified {
		cache.keep(key, data)
	}
	return borrowed{bytes.NewReader(data), buffer}, nil
}

// borrowed reads from a buffer, and gives that back when it is closed, which must be only once.
type borrowed struct {
	io.Reader
	buffer *[]byte
}

func (b borrowed) Close() error {
	buffers.Put(b.buffer)
	return nil
}

func (s *Snapshot) download(ctx context.Context, r ref, into []byte) ([]byte, error) {
	data, err := s.store.download(ctx, s.head.Scope, r, into, !s.unverified)
	if broken(err) {
		s.store.recent.distrust(s)
	}
	return data, about(s.head.ID, err)
}

// File implements Source.
func (s *Snapshot) File(ctx context.Context, name string) (path string, release func(), err error) {
	rows, err := s.part(name)
	if err != nil {
		return "", nil, err
	}
	cache, key := s.store.cache, partKey(s.head.Scope, rows)
	unlock, err := cache.lock(ctx, key)
	if err != nil {
		return "", nil, err
	}
	defer unlock()
	if path, release, ok := cache.pin(key); ok {
		return path, release, nil
	}
	draft, err := cache.draft(true)
	if err != nil {
		return "", nil, fmt.Errorf("assemble part %q: %w", name, err)
	}
	defer draft.discard()
	offsets := make([]int64, len(rows)+1)
	for i, r := range rows {
		offsets[i+1] = offsets[i] + r.Size
	}
	err = each(ctx, len(rows), func(ctx context.Context, i int) error { return s.place(ctx, draft, rows[i], offsets[i]) })
	if err == nil {
		path, release, err = draft.publish(key, offsets[len(rows)])
	}
	if err != nil {
		return "", nil, fmt.Errorf("assemble part %q: %w", name, err)
	}
	return path, release, nil
}

// place writes a chunk into a file. A chunk that it downloads is not cached a second time.
func (s *Snapshot) place(ctx context.Context, into *draft, r ref, offset int64) error {
	if r.Hole() {
		return nil
	}
	if file := s.store.cache.open(chunkKey(s.head.Scope, r.Chunk)); file != nil {
		defer file.Close()
		return copyAt(into, file, r.Size, offset)
	}
	buffer := borrow(int(r.Size))
	defer buffers.Put(buffer)
	data, err := s.download(ctx, r, *buffer)
	if err != nil {
		return err
	}
	return into.writeAt(data, offset)
}

func copyAt(into *draft, from *os.File, size, offset int64) error {
	buffer := borrow(int(size))
	defer buffers.Put(buffer)
	if _, err := io.ReadFull(from, *buffer); err != nil {
		return err
	}
	return into.writeAt(*buffer, offset)
}
