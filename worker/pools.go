//go:build linux

package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/tiers"
)

// supplies is all that makes a worker's sandboxes.
type supplies struct {
	// pools are those of the images that it was started with. Each tier has a shelf for the rest.
	pools   []*pool
	shelves []*shelf
	images  *imageSource
}

func openSupplies(ctx context.Context, o Options) (s supplies, err error) {
	if len(o.Tiers) > 1 && slices.Contains(o.Tiers, schema.TierProcess) {
		o.Log.Warn("this worker mixes the process tier with stronger ones: an escape from a process sandbox would reach their jobs too; in production give each tier its own hosts")
	}
	s.images = &imageSource{dir: filepath.Join(o.Dir, "images"), limit: cmp.Or(o.ImageCacheMB, DefaultImageCacheMB) << 20}
	for _, tier := range o.Tiers {
		if err := s.openTier(ctx, o, tier); err != nil {
			return s, errors.Join(fmt.Errorf("open the %s tier: %w", tier, err), s.closeSupplies())
		}
	}
	// The drivers have by now ended whatever an earlier life left running on these files.
	if err := s.images.open(o); err != nil {
		return s, errors.Join(err, s.closeSupplies())
	}
	return s, nil
}

// imagesOf returns a tier's images, in which "" is the host's interpreters.
func imagesOf(tier schema.Tier, named []string) (images []string, err error) {
	for _, image := range named {
		if image == queue.HostImage {
			image = ""
		}
		if !slices.Contains(images, image) && (image != "" || tier == schema.TierProcess) {
			images = append(images, image)
		}
	}
	if len(images) > 0 {
		return images, nil
	}
	image, err := tiers.DefaultImage(tier)
	return []string{image}, err
}

// openTier adds a shelf, and a pool for each of the tier's installed images. They share one driver.
func (s *supplies) openTier(ctx context.Context, o Options, tier schema.Tier) error {
	log := o.Log.Named(string(tier))
	names, err := imagesOf(tier, o.Images)
	if errors.Is(err, tiers.ErrNoImage) && !o.Throwaway {
		names, err = nil, nil
	}
	if err != nil {
		return err
	}
	driver, err := tiers.Open(ctx, o.Sandbox, tier, filepath.Join(o.Dir, string(tier)), log)
	if err != nil {
		return err
	}
	s.shelves = append(s.shelves, newShelf(queue.Pool{Tier: tier, Image: queue.AnyImage},
		&driverLoader{imageSource: s.images, o: o, tier: tier, driver: driver, log: log}))
	for _, name := range names {
		image, err := tiers.Load(ctx, o.Sandbox, driver, name, log)
		if err != nil {
			return err
		}
		p := newPool(queue.Pool{Tier: tier, Image: name}, engineRunner{Engine: newEngine(o, tier, driver, image, log)})
		p.digest, p.stored, s.pools = image.Stored.Digest, image.Stored, append(s.pools, p)
	}
	return nil
}

func newEngine(o Options, tier schema.Tier, driver sandbox.Driver, image *sandbox.Image, log hclog.Logger) *engine.Engine {
	slots, awake := capacity(o.Slots)
	e := engine.New(driver, image, min(slots, awake), log)
	e.SessionsHaveRoot = tier == schema.TierMicroVM || o.Policy == nil || len(o.Policy.Tenants) == 0
	return e
}

// closeSupplies ends with the shelves, which own the drivers.
func (s *supplies) closeSupplies() (err error) {
	for _, p := range slices.Backward(s.pools) {
		err = errors.Join(err, p.Close())
	}
	for _, shelf := range slices.Backward(s.shelves) {
		err = errors.Join(err, shelf.close())
	}
	if s.images.cache != nil {
		s.images.cache.Settle()
	}
	return err
}
