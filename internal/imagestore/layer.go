// Package imagestore keeps the fleet's images in the snapshot store. Each layer is a
// snapshot of its own, named by its digest, so images that share a layer store it once.
package imagestore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// The parts of a layer's snapshot.
const (
	tarPart   = "tar"
	indexPart = "index"
)

// ErrDigest means that a layer's bytes are not those that its digest names.
var ErrDigest = errors.New("the layer does not match its digest")

// Store is the images of one owner on one tier.
type Store struct {
	Snapshots *snapshot.Store
	Scope     snapshot.Scope
	// Quota is as for snapshot.Writer.SetQuota.
	Quota int64
}

// Fleet owns the images that every tenant may run. No tenant can have this name.
const Fleet = "_fleet"

func layerID(diffID v1.Hash) string { return "l-" + diffID.Hex }

// NotWhole is the refusal of an image that has lost a part in the store.
func NotWhole(cause error) error {
	return schema.Errorf(schema.CodeSnapshotDamaged, "the image is not whole in the store (%v); push it again with --force, or build it with no_cache", cause)
}

// PutLayer stores an uncompressed tar that can be unpacked safely, and returns its digest. Unless
// want is zero, it must have that one, and a layer that is there already is then written anew.
func (s Store) PutLayer(ctx context.Context, want v1.Hash, tar io.Reader) (v1.Hash, error) {
	if want == (v1.Hash{}) {
		return s.putLayer(ctx, tar, putting{})
	}
	_, absent := s.Snapshots.Describe(ctx, s.Scope, layerID(want))
	_, err := s.putLayer(ctx, verify(tar, want), putting{rewrite: !errors.Is(absent, snapshot.ErrNotFound)})
	return want, about(want, err)
}

// putting says how to store a layer.
type putting struct {
	// The tar is cut as these chunks are cut, and after those at every MiB.
	like    []snapshot.Chunk
	rewrite bool
	// created is that of the layer which this is a copy of.
	created time.Time
}

func (s Store) putLayer(ctx context.Context, tar io.Reader, how putting) (v1.Hash, error) {
	w := s.Snapshots.Begin(s.Scope)
	defer w.Abort()
	if how.rewrite {
		w.Rewrite()
	}
	w.SetQuota(s.Quota)

	stored, index, sum := &cutter{ctx: ctx, part: w.Part(tarPart), like: how.like}, &cutter{ctx: ctx, part: w.Part(indexPart)}, sha256.New()
	if err := filetree.WriteIndex(index, io.TeeReader(tar, io.MultiWriter(sum, stored))); err != nil {
		return v1.Hash{}, err
	}
	if err := cmp.Or(stored.flush(), index.flush()); err != nil {
		return v1.Hash{}, err
	}
	diffID := v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
	_, _, err := w.Commit(ctx, snapshot.Manifest{ID: layerID(diffID), CreatedAt: how.created})
	return diffID, err
}

// cutter writes a part.
type cutter struct {
	ctx  context.Context
	part snapshot.PartWriter
	like []snapshot.Chunk
	held []byte
}

func (c *cutter) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		size := 1 << 20
		if len(c.like) > 0 {
			size = int(min(c.like[0].Size, snapshot.MaxChunk))
		}
		more := min(size-len(c.held), len(p)-n)
		if c.held, n = append(c.held, p[n:n+more]...), n+more; len(c.held) == size {
			err = c.flush()
		}
	}
	return n, err
}

func (c *cutter) flush() error {
	if len(c.like) > 0 {
		if c.like[0].Size -= int64(len(c.held)); c.like[0].Size == 0 { // a hole may be many chunks long
			c.like = c.like[1:]
		}
	}
	_, err := c.part.Add(c.ctx, c.held)
	c.held = c.held[:0]
	return err
}

// Layer is a stored layer.
type Layer struct {
	DiffID v1.Hash
	stored *snapshot.Snapshot
}

var _ filetree.Layer = Layer{}

// Layer finds a layer of the owner's or else of the Fleet's, or returns snapshot.ErrNotFound.
func (s Store) Layer(ctx context.Context, diffID v1.Hash) (Layer, error) {
	stored, err := s.Snapshots.Get(ctx, s.Scope, layerID(diffID))
	if errors.Is(err, snapshot.ErrNotFound) && s.Scope.Tenant != Fleet {
		stored, err = s.Snapshots.Get(ctx, snapshot.Scope{Tenant: Fleet, Tier: s.Scope.Tier}, layerID(diffID))
	}
	return Layer{diffID, stored}, about(diffID, err)
}

// Size is that of the tar.
func (l Layer) Size() (size int64) {
	for _, part := range l.stored.Parts {
		if part.Name == tarPart {
			size = part.Size
		}
	}
	return size
}

// Open reads the whole tar. Any worker of the tier could have written it, so it ends
// with ErrDigest in place of io.EOF if it is not what its digest names.
func (l Layer) Open(ctx context.Context) (io.ReadCloser, error) {
	return l.checked(l.stored.Open(ctx, tarPart))
}

// OpenQuickly is Open with no check of each chunk, so damage may show only at the end.
func (l Layer) OpenQuickly(ctx context.Context) (io.ReadCloser, error) {
	return l.checked(l.stored.OpenUnverified(ctx, tarPart))
}

func (l Layer) checked(content io.ReadCloser, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{verify(content, l.DiffID), content}, nil
}

// OpenAt implements filetree.Layer.
func (l Layer) OpenAt(ctx context.Context, offset int64) (io.ReadCloser, error) {
	return l.stored.OpenAt(ctx, tarPart, offset)
}

// OpenIndex implements filetree.Layer.
func (l Layer) OpenIndex(ctx context.Context) (io.ReadCloser, error) {
	return l.stored.Open(ctx, indexPart)
}

func about(diffID v1.Hash, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("layer %s: %w", diffID, err)
}

type verified struct {
	io.Reader
	sum  hash.Hash
	want string
}

func verify(content io.Reader, diffID v1.Hash) io.Reader {
	sum := sha256.New()
	return verified{io.TeeReader(content, sum), sum, diffID.String()}
}

func (v verified) Read(p []byte) (int, error) {
	n, err := v.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		if got := fmt.Sprintf("sha256:%x", v.sum.Sum(nil)); got != v.want {
			return n, fmt.Errorf("%w: it hashes to %s", ErrDigest, got)
		}
	}
	return n, err
}
