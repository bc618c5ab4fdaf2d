//go:build linux

package worker

import (
	"context"
	"errors"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

// ShareImage stores an image that the worker was started with, so that others can be made from it.
func (ss *sessions) ShareImage(ctx context.Context, tier schema.Tier, name string) (string, error) {
	w := ss.w
	p := w.pool(queue.Pool{Tier: tier, Image: name})
	if p == nil || p.stored.ID == "" {
		return "", w.lacks(name)
	}
	local, err := vmimages.OpenStore()
	if err != nil {
		return "", err
	}
	config, diffIDs, open, err := local.Content(p.stored)
	if err != nil {
		return "", err
	}
	image, err := imagestore.NewImage(config, p.stored.Manifest)
	if err != nil {
		return "", schema.Errorf(schema.CodeInvalidRequest, "image %q: %v", name, err)
	}
	p.sharing.Lock()
	defer p.sharing.Unlock()
	store := imagestore.Store{Snapshots: w.images.store, Scope: snapshot.Scope{Tenant: imagestore.Fleet, Tier: tier}}
	for _, diffID := range diffIDs {
		if err := shareLayer(ctx, store, diffID, open); err != nil {
			return "", saved.Refusal(err)
		}
	}
	return image.Digest, saved.Refusal(store.Keep(ctx, image, func(int64) error { return nil }))
}

func shareLayer(ctx context.Context, store imagestore.Store, diffID v1.Hash, open func(v1.Hash) (io.ReadCloser, error)) error {
	if _, err := store.Layer(ctx, diffID); !errors.Is(err, snapshot.ErrNotFound) {
		return err
	}
	tar, err := open(diffID)
	if err != nil {
		return err
	}
	defer tar.Close()
	_, err = store.PutLayer(ctx, diffID, tar)
	return err
}

func (w *Worker) lacks(image string) error {
	return schema.Errorf(schema.CodeUnavailable, "worker %s does not have the image %q", w.o.Name, image)
}
