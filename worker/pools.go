//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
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
		images, err := imagesOf(tier, o.Images)
		for i := 0; err == nil && i < len(images); i++ {
			var p *pool
			if p, err = openPool(ctx, o, queue.Pool{Tier: tier, Image: images[i]}); err == nil {
				pools = append(pools, p)
			}
		}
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

func openPool(ctx context.Context, o Options, name queue.Pool) (*pool, error) {
	dir, log := filepath.Join(o.Dir, string(name.Tier), name.Token()), o.Log.Named(string(name.Tier))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	tier, err := tiers.Open(ctx, o.Sandbox, name.Tier, name.Image, dir, log)
	if err != nil {
		return nil, err
	}
	slots, awake := capacity(o.Slots)
	return newPool(name, engineRunner{engine.New(tier, min(slots, awake), log)}), nil
}

func closePools(pools []*pool) (err error) {
	for _, p := range slices.Backward(pools) {
		err = errors.Join(err, p.Close())
	}
	return err
}
