package sparse

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

// History stores one Reader again and again. It remembers a quick hash of each
// chunk, so that one which has not changed is neither digested nor sent.
type History struct {
	chunkBytes int64
	// seed is secret, so a guest cannot choose two contents with one hash.
	seed   maphash.Seed
	stored map[int64]stored
}

type stored struct {
	hash  uint64
	chunk snapshot.Chunk
}

// NewHistory cuts at multiples of chunkBytes.
func NewHistory(chunkBytes int64) *History {
	return &History{chunkBytes, maphash.MakeSeed(), map[int64]stored{}}
}

// Store appends all of from to a part.
func (h *History) Store(ctx context.Context, to snapshot.PartWriter, from Reader) error {
	return scan(ctx, from, h.chunkBytes, to.Zeros, func(data []byte, at int64) error {
		if isZero(data) {
			to.Zeros(int64(len(data)))
			return nil
		}
		hash := maphash.Bytes(h.seed, data)
		if before, found := h.stored[at]; found && before.hash == hash {
			if reused, err := to.Reuse(ctx, before.chunk); reused || err != nil {
				return err
			}
		}
		chunk, err := to.Add(ctx, data)
		if err == nil {
			h.stored[at] = stored{hash, chunk}
		}
		return err
	})
}

// CountZeros returns how many bytes lie in pages that hold nothing else.
func CountZeros(ctx context.Context, from Reader) (zeros int64, err error) {
	count := func(n int64) { zeros += n }
	err = scan(ctx, from, 256<<10, count, func(data []byte, _ int64) error {
		for page := range slices.Chunk(data, int(pageBytes)) {
			if isZero(page) {
				count(int64(len(page)))
			}
		}
		return nil
	})
	return zeros, err
}

// scan passes each run of holes in from to hole, and each other step to data, in order, through one buffer.
func scan(ctx context.Context, from Reader, step int64, hole func(n int64), data func(data []byte, at int64) error) error {
	buffer, empty := make([]byte, step), int64(0)
	for at := int64(0); at < from.Size() && ctx.Err() == nil; at += step {
		piece := buffer[:min(step, from.Size()-at)]
		filled, err := from.Fill(piece, at)
		if err != nil {
			return err
		}
		if !filled {
			empty += int64(len(piece))
			continue
		}
		if empty > 0 {
			hole(empty)
			empty = 0
		}
		if err := data(piece, at); err != nil {
			return err
		}
	}
	if empty > 0 {
		hole(empty)
	}
	return context.Cause(ctx)
}
