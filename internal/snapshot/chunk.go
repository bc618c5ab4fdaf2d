package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// MaxChunk is the most bytes in a chunk.
	MaxChunk = 4 << 20
	// cut is the size of the chunks that Put makes.
	cut = 1 << 20
)

// Sum is a SHA-256 digest. As text it is hexadecimal.
type Sum [sha256.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// MarshalText implements encoding.TextMarshaler.
func (s Sum) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) != 2*len(s) {
		return fmt.Errorf("a SHA-256 digest has %d digits, not %d", 2*len(s), len(text))
	}
	_, err := hex.Decode(s[:], text)
	return err
}

// Chunk names some bytes by their content. It can be kept as JSON.
type Chunk struct {
	// Sum is zero for a hole.
	Sum  Sum   `json:"sha256"`
	Size int64 `json:"size"`
}

// Hole reports whether the bytes are all zeros, which are not stored.
func (c Chunk) Hole() bool { return c.Sum == Sum{} }

var zeros [MaxChunk]byte

func allZeros(data []byte) bool { return bytes.Equal(data, zeros[:len(data)]) }

func chunkOf(data []byte) Chunk {
	if allZeros(data) {
		return Chunk{Size: int64(len(data))}
	}
	return Chunk{sha256.Sum256(data), int64(len(data))}
}

// ref is a chunk and the object that holds it.
type ref struct {
	Chunk
	// Salt is zero unless the chunk was written while a sweep held its plain name.
	Salt   uint32 `json:"salt,omitempty"`
	Stored uint32 `json:"stored"`
}

// object identifies a stored object in less memory than its name.
type object struct {
	sum  Sum
	salt uint32
}

func (r ref) id() object { return object{r.Sum, r.Salt} }

func (r ref) name() string {
	if r.Salt == 0 {
		return r.Sum.String()
	}
	return fmt.Sprintf("%s-%08x", r.Sum, r.Salt)
}

// The options are constants, so neither constructor can fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(cut), zstd.WithEncoderCRC(false))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(2*MaxChunk), zstd.WithDecoderConcurrency(0))
		return d
	})
)

// buffers holds *[]byte.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// borrow returns a buffer of n bytes, to be given back to buffers.
func borrow(n int) *[]byte {
	b := buffers.Get().(*[]byte)
	if cap(*b) < n {
		// The spare room lets one buffer hold a chunk, or what zstd makes of it.
		*b = make([]byte, n, n+1024)
	}
	*b = (*b)[:n]
	return b
}

// download returns a chunk's bytes from the back end, in the room of into.
func (s *Store) download(ctx context.Context, scope Scope, r ref, into []byte, verify bool) (_ []byte, err error) {
	var packed []byte
	if filler, ok := s.backend.(Filler); ok {
		room := borrow(int(r.Size))
		defer buffers.Put(room)
		packed, err = filler.GetInto(ctx, scope.key(Chunks, r.name()), *room)
	} else {
		packed, err = s.backend.Get(ctx, scope.key(Chunks, r.name()))
	}
	if errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("%w: %s", ErrMissing, r.name())
	}
	if err != nil {
		return nil, fmt.Errorf("read chunk %s: %w", r.name(), err)
	}
	data, err := decoder().DecodeAll(packed, into[:0])
	if err != nil || int64(len(data)) != r.Size || verify && sha256.Sum256(data) != r.Sum {
		return nil, fmt.Errorf("%w: chunk %s does not match its name", ErrDamaged, r.name())
	}
	return data, nil
}
