//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// driverLoader is the loader of a real tier. It owns the driver.
type driverLoader struct {
	*imageSource
	o      Options
	tier   schema.Tier
	driver sandbox.Driver
	log    hclog.Logger

	mu sync.Mutex
	// fetched has the images that may be in the cache, the latest last.
	fetched []fetched
}

type fetched struct {
	pin queue.Pin
	id  string
}

func (d *driverLoader) Load(ctx context.Context, pin queue.Pin) (*pool, error) {
	cached, err := d.fetch(ctx, pin)
	if err != nil {
		return nil, fetchFailure(err)
	}
	return d.open(ctx, cached, pin)
}

func (d *driverLoader) Check(ctx context.Context) error {
	empty := vmimages.Identify([]byte("{}"), vmimages.Manifest{})
	empty.Name = "empty"
	cached, err := d.cache.Get(ctx, vmimages.Remote{Image: empty})
	if err != nil {
		return err
	}
	p, err := d.open(ctx, cached, queue.Pin{})
	if err != nil {
		return err
	}
	return errors.Join(p.Ready(ctx), p.Close())
}

// open takes the cached image over.
func (d *driverLoader) open(ctx context.Context, cached *vmimages.Cached, pin queue.Pin) (*pool, error) {
	image := sandbox.CachedImage(cached, pin.Trusted)
	unload := func() error {
		defer cached.Release()
		return d.driver.Unload(image)
	}
	if err := d.driver.Load(ctx, image); err != nil {
		return nil, errors.Join(err, unload())
	}
	p := newPool(queue.Pool{Tier: d.tier, Image: cached.Name}, engineRunner{newEngine(d.o, d.tier, d.driver, image, d.log), unload})
	p.digest, p.cold = pin.Digest, !pin.Trusted
	p.offered.Store(new(schema.NewLanguageSet(p.Languages()...)))
	return p, nil
}

func (d *driverLoader) fetch(ctx context.Context, pin queue.Pin) (*vmimages.Cached, error) {
	store := imagestore.Store{Snapshots: d.store, Scope: snapshot.Scope{Tenant: pin.Owner, Tier: d.tier}}
	image, err := store.Image(ctx, pin.Digest)
	if err != nil {
		return nil, err
	}
	if arch := image.Config.Architecture; arch != runtime.GOARCH && arch != "" {
		return nil, schema.Errorf(schema.CodeInvalidRequest, "the image is for %.20q, and worker %s is %s; make it for that", arch, d.o.Name, runtime.GOARCH)
	}
	image.Name = fmt.Sprintf("%.19s", pin.Digest)
	cached, err := d.cache.Get(ctx, vmimages.Remote{
		Image: image.Image, DiffIDs: image.Config.RootFS.DiffIDs,
		Open: func(ctx context.Context, diffID v1.Hash) (io.ReadCloser, error) {
			layer, err := store.Layer(ctx, diffID)
			if err != nil {
				return nil, err
			}
			return d.reserve(image.Room(layer), func() (io.ReadCloser, error) { return layer.OpenQuickly(ctx) })
		},
	})
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.fetched = append(slices.DeleteFunc(d.fetched, func(f fetched) bool { return f.pin == pin }), fetched{pin, image.ID})
	}
	return cached, err
}

// fetchFailure returns a refusal for what no worker would fare better with.
func fetchFailure(err error) error {
	for _, lasting := range []error{snapshot.ErrNotFound, snapshot.ErrMissing, snapshot.ErrDamaged, imagestore.ErrDigest} {
		if errors.Is(err, lasting) {
			return imagestore.NotWhole(err)
		}
	}
	if isRefusal(err) {
		return err
	}
	return unfetched{err}
}

func (d *driverLoader) Cached() (pins []queue.Pin) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fetched = slices.DeleteFunc(d.fetched, func(f fetched) bool { return !d.cache.Has(f.id) })
	for _, f := range slices.Backward(d.fetched) {
		pins = append(pins, f.pin)
	}
	return pins
}

func (d *driverLoader) Usage() (int64, bool) {
	used := d.cache.Used()
	return used, used > d.limit
}

func (d *driverLoader) Isolation() string { return d.driver.Isolation() }
func (d *driverLoader) Close() error      { return d.driver.Close() }

func (d *driverLoader) Memory() string {
	offer, _ := engine.MemoryOffer(d.driver)
	return offer
}
