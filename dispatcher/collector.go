package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// DefaultCollectEvery is the default of Options.CollectEvery.
	DefaultCollectEvery = time.Minute
	// adoptWithin is far longer than a worker takes from storing a session's
	// snapshot to naming it in the record.
	adoptWithin = time.Minute
)

// collector frees the snapshot store. Every dispatcher has one; doing its work twice is harmless.
type collector struct {
	d *Dispatcher
	// unnamed holds since when each session's snapshot has been seen with no record that names it.
	unnamed map[string]time.Time
	images  map[schema.Tier]*imagestore.Collector
}

func newCollector(d *Dispatcher) *collector {
	c := &collector{d: d, images: map[schema.Tier]*imagestore.Collector{}}
	for _, tier := range schema.Tiers() {
		c.images[tier] = &imagestore.Collector{
			Snapshots: d.snapshots, Tier: tier, Round: cmp.Or(d.o.CollectEvery, DefaultCollectEvery),
			Owners: func(ctx context.Context) ([]string, error) { return c.owners(ctx, tier) },
			Uses:   func(ctx context.Context) (*imagestore.Uses, error) { return d.imageUses(ctx, tier) },
		}
	}
	return c
}

// owners lists all who have snapshots on a tier, or none if no image is among those.
func (c *collector) owners(ctx context.Context, tier schema.Tier) ([]string, error) {
	keys, err := c.d.backend.List(ctx, snapshot.Scope{Tier: tier}, "")
	owners, images := map[string]bool{}, false
	for _, key := range keys {
		if key.Kind == snapshot.Manifests {
			owners[key.Tenant], images = true, images || imagestore.Collects(key.Name)
		}
	}
	if !images {
		return nil, err
	}
	return slices.Collect(maps.Keys(owners)), err
}

func (c *collector) collect(ctx context.Context) {
	if !c.d.queue.Connected() {
		return
	}
	unnamed := map[string]time.Time{}
	c.d.brought.Clear()
	for _, tier := range c.d.served.tiers() {
		err1 := c.deleteStrays(ctx, tier, unnamed)
		_, err2 := c.images[tier].Collect(ctx)
		_, err3 := c.d.snapshots.Collect(ctx, tier, cmp.Or(c.d.o.CollectEvery, DefaultCollectEvery))
		if err := cmp.Or(err1, err2, err3); err != nil && ctx.Err() == nil {
			c.d.log.Warn("could not collect all of the snapshot store", "tier", tier, "error", err)
		}
	}
	c.unnamed = unnamed
}

// deleteStrays deletes the snapshots that a process left when it died between two steps.
func (c *collector) deleteStrays(ctx context.Context, tier schema.Tier, unnamed map[string]time.Time) error {
	keys, err := c.d.backend.List(ctx, snapshot.Scope{Tier: tier}, "")
	for _, key := range keys {
		if key.Kind != snapshot.Manifests {
			continue
		}
		var stray bool
		var failure error
		if ref, ok := saved.SessionOf(key.Tenant, key.Name); ok {
			stray, failure = c.strayOfSession(ctx, ref, key, unnamed)
		} else if home, ok := saved.TierOf(key.Name); ok && home != tier {
			_, failure = c.d.snapshots.Describe(ctx, snapshot.Scope{Tenant: key.Tenant, Tier: home}, key.Name)
			stray = errors.Is(failure, snapshot.ErrNotFound)
		}
		if stray {
			failure = c.d.snapshots.Delete(ctx, key.Scope, key.Name)
		}
		err = cmp.Or(err, failure)
	}
	return err
}

func (c *collector) strayOfSession(ctx context.Context, ref queue.SessionRef, key snapshot.Key, unnamed map[string]time.Time) (bool, error) {
	if c.d.ledger.snapshot(ref.ID) == key.Name {
		return false, nil
	}
	record, err := c.d.queue.Sessions.Record(ctx, ref)
	if err != nil || record.Saved.ID == key.Name {
		return false, err
	}
	if m, err := c.d.snapshots.Describe(ctx, key.Scope, key.Name); err == nil && !m.ExpiresAt.IsZero() {
		return false, nil // Forks are starting from it.
	}
	if record.Over() {
		return true, nil
	}
	unnamed[key.Name] = cmp.Or(c.unnamed[key.Name], time.Now())
	return time.Since(unnamed[key.Name]) > adoptWithin, nil
}
