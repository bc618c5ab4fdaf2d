//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/tiers"
)

func openPools(ctx context.Context, o Options) (pools []*pool, err error) {
	if len(o.Tiers) > 1 && slices.Contains(o.Tiers, schema.TierProcess) {
		o.Log.Warn("this worker mixes the process tier with stronger ones: an escape from a process sandbox would reach their jobs too; in production give each tier its own hosts")
	}
	for _, tier := range o.Tiers {
		opened, err := openTier(ctx, o, tier)
		pools = append(pools, opened...)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open the %s tier: %w", tier, err), closePools(pools))
		}
	}
	return pools, nil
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

// openTier returns a pool for each of a tier's images, after an error too. They
// share one driver, which the first owns.
func openTier(ctx context.Context, o Options, tier schema.Tier) (pools []*pool, err error) {
	names, err := imagesOf(tier, o.Images)
	if err != nil {
		return nil, err
	}
	log := o.Log.Named(string(tier))
	driver, err := tiers.Open(ctx, o.Sandbox, tier, filepath.Join(o.Dir, string(tier)), log)
	if err != nil {
		return nil, err
	}
	slots, awake := capacity(o.Slots)
	for _, name := range names {
		image, err := tiers.Load(ctx, o.Sandbox, driver, name)
		if err != nil && pools == nil {
			err = errors.Join(err, driver.Close())
		}
		if err != nil {
			return pools, err
		}
		r := engineRunner{Engine: engine.New(driver, image, min(slots, awake), log)}
		if pools == nil {
			r.driver = driver
		}
		r.SessionsHaveRoot = tier == schema.TierMicroVM || o.Policy == nil || len(o.Policy.Tenants) == 0
		p := newPool(queue.Pool{Tier: tier, Image: name}, r)
		p.digest, pools = image.Stored.Digest, append(pools, p)
	}
	return pools, nil
}

func closePools(pools []*pool) (err error) {
	for _, p := range slices.Backward(pools) {
		err = errors.Join(err, p.Close())
	}
	return err
}
