package layer

import (
	"context"
	"sync"

	"github.com/minio/highwayhash"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// A key names a piece among those of one sandbox, so a program that forges one
// spoils only its own files. The zero key names nothing.
type key [16]byte

func keyOf(data []byte) key {
	var seed [highwayhash.Size]byte
	return highwayhash.Sum128(data, seed[:])
}

// keys are the names of a piece. Stat is known without reading it, and Content without compressing it.
type keys struct{ Stat, Content key }

// sink takes the pieces of a layer in order.
type sink interface {
	// reuse appends the piece if the last export had it. It goes by Content if that is given.
	reuse(keys) (bool, error)
	add(keys, []byte) error
}

// Index remembers the pieces of one sandbox's last export. Its zero value is ready for use.
type Index struct {
	mu    sync.Mutex
	known map[key]*piece
}

type piece struct {
	keys
	chunk snapshot.Chunk
}

// Export writes the layer of a sandbox whose programs are frozen.
func (x *Index) Export(ctx context.Context, from Source, to snapshot.PartWriter) error {
	return x.record(ctx, to, MostBytes(from.Volume.SizeMB), func(s sink) error { return from.export(ctx, s) })
}

func (x *Index) record(ctx context.Context, to snapshot.PartWriter, most int64, export func(sink) error) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	r := &recorder{ctx: ctx, to: to, before: x.known, now: make(map[key]*piece, len(x.known)), most: most}
	if err := export(r); err != nil {
		return err
	}
	x.known = r.now
	return nil
}

// recorder is the sink that leads to the store.
type recorder struct {
	ctx                 context.Context
	to                  snapshot.PartWriter
	before, now         map[key]*piece
	most, bytes, pieces int64
}

func (r *recorder) reuse(k keys) (bool, error) {
	found := r.before[k.Content]
	if k.Content == (key{}) {
		if found = r.before[k.Stat]; found != nil {
			k = found.keys
		}
	}
	if found == nil {
		return false, r.ctx.Err()
	}
	if kept, err := r.to.Reuse(r.ctx, found.chunk); !kept || err != nil {
		return false, err
	}
	r.remember(k, found.chunk)
	return true, r.count(found.chunk.Size)
}

func (r *recorder) add(k keys, data []byte) error {
	if err := r.count(int64(len(data))); err != nil {
		return err
	}
	chunk, err := r.to.Add(r.ctx, data)
	if err == nil {
		r.remember(k, chunk)
	}
	return err
}

func (r *recorder) remember(k keys, chunk snapshot.Chunk) {
	p := &piece{k, chunk}
	r.now[k.Stat], r.now[k.Content] = p, p
	delete(r.now, key{})
}

// count also bounds the number of pieces, since each takes memory here.
func (r *recorder) count(size int64) error {
	r.bytes, r.pieces = r.bytes+size, r.pieces+1
	if r.bytes > r.most || r.pieces > 1024+r.most/(groupBytes/8) {
		return schema.Errorf(schema.CodeTooLarge, "the sandbox's files, with their names, are more than a snapshot of its disk may hold (%d MiB)", r.most>>20)
	}
	return r.ctx.Err()
}
