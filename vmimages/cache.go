package vmimages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/vmimages/internal/folders"
	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// Cache holds unpacked images that are stored elsewhere, for one process. Where
// files can keep their owners, images share their layers. Elsewhere each is flattened.
type Cache struct {
	folders     *folders.Cache
	keepsOwners bool
}

// NewCache takes over dir and empties it. Only images in use can take it past limit bytes.
func NewCache(dir string, limit int64) (*Cache, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	kept, err := folders.New(dir, limit)
	if err != nil {
		return nil, fmt.Errorf("prepare the image cache: %w", err)
	}
	return &Cache{kept, (&Store{dir: dir}).canKeepOwners(dir)}, nil
}

// Used returns the bytes of disk that the cache takes.
func (c *Cache) Used() int64 { return c.folders.Used() }

// Settle returns once the images that have left the cache have left the disk too.
func (c *Cache) Settle() { c.folders.Settle() }

// Has reports whether the image with that ID would need no fetch. Its lower layers outlast its top one.
func (c *Cache) Has(id string) bool {
	return c.folders.Has(lastLayerKey(id)) || c.folders.Has(rootKey(id))
}

// Remote is an image that is stored elsewhere.
type Remote struct {
	Image
	// DiffIDs are those of the configuration that ID names, fewer than MaxLayers.
	DiffIDs []v1.Hash
	// Open reads a layer's uncompressed tar, and must fail by its end if that has another digest.
	Open func(ctx context.Context, diffID v1.Hash) (io.ReadCloser, error)
}

// Cached is an image in a Cache.
type Cached struct {
	Image
	// Layers are as Store.Layers returns them, and stay until Release.
	Layers   []string
	cache    *Cache
	releases []func()
}

// View is as Store.View.
func (c *Cached) View(read func(root string) error) error { return view(c.Layers, read) }

// Derive is as Store.Derive, for what is made of this image's files, which key need not cover.
// The folder counts toward the cache's limit. It stays until release, and then for as long as there is room.
func (c *Cached) Derive(ctx context.Context, key string, build func(dir string) error) (dir string, release func(), err error) {
	return c.cache.folders.Get(ctx, key+" of "+c.ID, build)
}

// Release lets the cache delete the image, from its top layer down.
func (c *Cached) Release() {
	for _, release := range slices.Backward(c.releases) {
		release()
	}
}

// Get fetches the layers that the cache lacks, each once however many callers wait.
func (c *Cache) Get(ctx context.Context, remote Remote) (*Cached, error) {
	image := &Cached{Image: remote.Image, cache: c}
	image.KeepsOwners = c.keepsOwners
	get := c.flatten
	if c.keepsOwners {
		get = c.stack
	}
	if err := get(ctx, remote, image); err != nil {
		image.Release()
		return nil, fmt.Errorf("fetch image %q: %w", remote.Name, err)
	}
	return image, nil
}

func (c *Cache) stack(ctx context.Context, remote Remote, image *Cached) error {
	add := func(key string, change func(rootfs.Tree) error) error {
		return c.add(ctx, image, key, func(dir string) error { return makeLayer(dir, image.Layers, change) })
	}
	for i, chainID := range chainIDs(remote.DiffIDs) {
		if err := add(layerKey(chainID), func(tree rootfs.Tree) error { return remote.apply(ctx, tree, i) }); err != nil {
			return err
		}
	}
	return add(lastLayerKey(remote.ID), rootfs.Tree.Finish)
}

func (c *Cache) flatten(ctx context.Context, remote Remote, image *Cached) error {
	return c.add(ctx, image, rootKey(remote.ID), func(dir string) error {
		tree := rootfs.Tree{Dir: layerFiles(dir)}
		err := errors.Join(os.Mkdir(tree.Dir, 0o755), os.Chmod(tree.Dir, 0o755), os.Chmod(dir, 0o755))
		for i := 0; i < len(remote.DiffIDs) && err == nil; i++ {
			err = remote.apply(ctx, tree, i)
		}
		if err != nil {
			return err
		}
		return tree.Finish()
	})
}

func (c *Cache) add(ctx context.Context, image *Cached, key string, fill func(dir string) error) error {
	dir, release, err := c.folders.Get(ctx, key, fill)
	if err == nil {
		image.Layers, image.releases = append(image.Layers, layerFiles(dir)), append(image.releases, release)
	}
	return err
}

func (r Remote) apply(ctx context.Context, tree rootfs.Tree, i int) error {
	ctx, cancel := context.WithCancel(ctx)
	layer, ahead := io.Pipe()
	var reading sync.WaitGroup
	// One goroutine checks the digest while this one writes the files.
	reading.Go(func() { ahead.CloseWithError(r.copy(ctx, ahead, i)) })
	err := tree.Apply(ctx, layer)
	// The digest is known only at the end, and a wrong one explains any other failure.
	_, damage := io.Copy(io.Discard, layer)
	err = cmp.Or(damage, err)
	cancel()
	layer.Close()
	reading.Wait()
	if err != nil {
		return fmt.Errorf("layer %d: %w", i+1, err)
	}
	return nil
}

func (r Remote) copy(ctx context.Context, to io.Writer, i int) error {
	layer, err := r.Open(ctx, r.DiffIDs[i])
	if err != nil {
		return err
	}
	defer layer.Close()
	_, err = io.CopyBuffer(to, layer, make([]byte, 256<<10))
	return err
}
