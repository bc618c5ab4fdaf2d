package imagestore

import (
	"context"
	"errors"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// Keep makes sure that an image is whole, stores its description anew, and calls name
// with the size of its layers. No Collector deletes any of it meanwhile.
func (s Store) Keep(ctx context.Context, image Image, name func(size int64) error) error {
	return s.protect(ctx, image, func(size int64) error {
		if err := s.describe(ctx, image); err != nil {
			return err
		}
		return name(size)
	})
}

func (s Store) protect(ctx context.Context, image Image, use func(size int64) error) error {
	ids := []string{imageID(image.Digest)}
	for _, diffID := range image.Config.RootFS.DiffIDs {
		ids = append(ids, layerID(diffID))
	}
	check := func() error {
		var size int64
		for _, diffID := range image.Config.RootFS.DiffIDs {
			layer, err := s.Layer(ctx, diffID)
			if err != nil {
				return err
			}
			size += layer.Size()
		}
		return use(size)
	}
	return s.Snapshots.Protect(ctx, snapshot.Scope{Tenant: Fleet, Tier: s.Scope.Tier}, ids, func() error {
		if s.Scope.Tenant == Fleet {
			return check()
		}
		return s.Snapshots.Protect(ctx, s.Scope, ids, check)
	})
}

// Copy gives an image to the same owner on another tier, and reports whether it was not
// there. The Fleet's layers stay the Fleet's. The description goes last.
func (s Store) Copy(ctx context.Context, image Image, tier schema.Tier, quota int64) (copied bool, err error) {
	there, id := Store{Snapshots: s.Snapshots, Scope: snapshot.Scope{Tenant: s.Scope.Tenant, Tier: tier}}, imageID(image.Digest)
	for _, diffID := range image.Config.RootFS.DiffIDs {
		written, err := s.copyLayer(ctx, diffID, tier, quota)
		if copied = copied || written; err != nil {
			return false, err
		}
	}
	original, err := s.Snapshots.Describe(ctx, s.Scope, id)
	if err != nil {
		return false, err
	}
	if have, err := s.Snapshots.Describe(ctx, there.Scope, id); err == nil && have.CreatedAt.Equal(original.CreatedAt) {
		return copied, nil
	}
	err = there.protect(ctx, image, func(int64) error {
		there.Quota = quota
		return there.describeAt(ctx, image, original.CreatedAt)
	})
	return err == nil, err
}

// copyLayer checks the digest and makes the index anew, since any worker of the first tier could
// have written both. A layer that was uploaded again since it was copied is copied again.
func (s Store) copyLayer(ctx context.Context, diffID v1.Hash, tier schema.Tier, quota int64) (copied bool, err error) {
	layer, err := s.Layer(ctx, diffID)
	if err != nil {
		return false, err
	}
	there := Store{Snapshots: s.Snapshots, Scope: snapshot.Scope{Tenant: layer.stored.Tenant, Tier: tier}}
	if layer.stored.Scope == s.Scope {
		there.Quota = quota
	}
	have, absent := there.Layer(ctx, diffID)
	if absent == nil && (have.stored.Scope != there.Scope || !have.stored.CreatedAt.Before(layer.stored.CreatedAt)) {
		return false, nil
	}
	tar, err := layer.Open(ctx)
	if err != nil {
		return false, about(diffID, err)
	}
	defer tar.Close()
	_, err = there.putLayer(ctx, tar, putting{layer.stored.Chunks(tarPart), !errors.Is(absent, snapshot.ErrNotFound), layer.stored.CreatedAt})
	return true, about(diffID, err)
}
