package microvm

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var errNoImage = errors.New("the microvm tier needs an image: run `sandfleet image build data`")

// image is what the driver holds for one that is loaded.
type image struct {
	// life ends at Unload, and with it any boot that is under way.
	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu        sync.Mutex
	snapshots map[sandbox.Size]*base
}

// Load returns once the image's snapshot for default limits exists. That takes a
// boot unless the store or the cache has it already.
func (d *driver) Load(ctx context.Context, from *sandbox.Image) error {
	_, err := d.snapshot(ctx, classOf(sandbox.Spec{Image: from, Size: sizeFor(schema.Limits{}, runtime.NumCPU())}))
	return err
}

// Unload lets go of an image's disk and snapshots, which stay where they are for a while.
func (d *driver) Unload(from *sandbox.Image) error {
	d.mu.Lock()
	i := d.images[from]
	delete(d.images, from)
	d.mu.Unlock()
	if i == nil {
		return nil
	}
	i.mu.Lock()
	i.end()
	i.mu.Unlock()
	i.work.Wait()
	for _, s := range i.snapshots {
		s.release()
		s.image.release()
	}
	return nil
}

func (d *driver) image(from *sandbox.Image) *image {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.images[from] == nil {
		i := &image{snapshots: map[sandbox.Size]*base{}}
		i.life, i.end = context.WithCancel(context.Background())
		d.images[from] = i
	}
	return d.images[from]
}

// drive is an image's read-only disk.
type drive struct {
	path string
	// layout is what a saved guest, which has some of the blocks cached, depends on.
	layout  string
	release func()
}

func (d *driver) drive(ctx context.Context, image *sandbox.Image) (found drive, err error) {
	if len(image.Layers) == 0 {
		return found, errNoImage
	}
	if image.Cached != nil {
		found.path, found.layout, found.release, err = guestos.CachedDisk(ctx, image.Cached)
		return found, err
	}
	found.release = func() {}
	if found.path, err = guestos.Disk(ctx, d.store, image.Stored); err == nil {
		found.layout, err = guestos.Layout(ctx, d.store, image.Stored)
	}
	return found, err
}
