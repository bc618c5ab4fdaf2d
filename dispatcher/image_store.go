package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// owner is whose the images are that the tenant makes.
func (t tenant) owner() string {
	if t.rules.FleetWide {
		return imagestore.Fleet
	}
	return t.Name()
}

func (d *Dispatcher) imagesOf(owner string, tier schema.Tier) imagestore.Store {
	return imagestore.Store{Snapshots: d.snapshots, Scope: snapshot.Scope{Tenant: owner, Tier: tier}}
}

// imageStore returns the store for what the tenant makes on a tier.
func (t tenant) imageStore(ctx context.Context, tier schema.Tier) (store imagestore.Store, err error) {
	store = t.d.imagesOf(t.owner(), tier)
	store.Quota, err = t.quota(ctx, tier)
	return store, err
}

// imageTier holds a tier to the policy, or chooses one as for a job.
func (t tenant) imageTier(ctx context.Context, asked schema.Tier) (schema.Tier, error) {
	req := schema.SessionRequest{Tier: asked}
	if err := t.d.served.await(ctx, func() error {
		req.Tier = asked
		if err := cmp.Or((&schema.SessionRequest{Tier: asked}).Validate(), t.rules.ApplySession(&req, t.d.served.defaultTier())); err != nil {
			return err
		}
		_, err := t.d.served.pool(req.Tier, queue.AnyImage)
		return err
	}); err != nil {
		return "", err
	}
	return req.Tier, nil
}

// layerTier is imageTier for uploads. With no tier asked for, they go where a build would look for them.
func (t tenant) layerTier(ctx context.Context, asked schema.Tier) (schema.Tier, error) {
	tier, err := t.buildTier(ctx, asked)
	if wire.HasCode(err, schema.CodeForbidden) {
		return t.imageTier(ctx, asked)
	}
	return tier, err
}

// bringImage puts an image where its pool's workers can read it. The policy must have admitted the request.
func (t tenant) bringImage(ctx context.Context, to target) error {
	if to.pin.Owner == imagestore.Fleet {
		return t.d.bringImage(ctx, to, 0)
	}
	return t.d.bringImage(ctx, to, t.rules.MaxStoreMB<<20)
}

func (d *Dispatcher) bringImage(ctx context.Context, to target, quota int64) error {
	if !to.pin.Set() || to.home == to.pool.Tier {
		return nil
	}
	key := to.pin.Owner + " " + to.pin.Digest + " " + string(to.pool.Tier)
	if _, there := d.brought.Load(key); there {
		return nil
	}
	select {
	case done := <-d.copying.DoChan(key, func() (any, error) { return nil, d.copyImage(d.life, to, quota) }):
		if done.Err == nil {
			d.brought.Store(key, nil)
		}
		return imageRefusal(done.Err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *Dispatcher) copyImage(ctx context.Context, to target, quota int64) error {
	home, tier := d.imagesOf(to.pin.Owner, to.home), to.pool.Tier
	image, err := home.Image(ctx, to.pin.Digest)
	if err == nil {
		quota, err = d.snapshots.QuotaOn(ctx, snapshot.Scope{Tenant: to.pin.Owner, Tier: tier}, quota)
	}
	if err != nil {
		return err
	}
	copied, err := home.Copy(ctx, image, tier, quota)
	if copied {
		d.act(telemetry.ActCopyImage, to.pin.Owner, tier, "image", to.name, "image_digest", to.pin.Digest, "from_tier", string(to.home))
	}
	return err
}

// storedImage finds an image for the tenant to make another from, and has it in the tier's store.
func (t tenant) storedImage(ctx context.Context, tier schema.Tier, name string, from basis) (queue.Pin, imagestore.Image, error) {
	to, err := t.findImage(ctx, tier, name, from)
	switch {
	case err != nil:
	case to.pin.Set():
		err = t.bringImage(ctx, to)
	default:
		to.pin, err = t.share(ctx, to.pool, from.digest)
	}
	if err != nil {
		return queue.Pin{}, imagestore.Image{}, err
	}
	image, err := t.d.imagesOf(to.pin.Owner, tier).Image(ctx, to.pin.Digest)
	return to.pin, image, imageRefusal(err)
}

// share has a worker store an image that it was started with, and with that digest if there is one.
func (t tenant) share(ctx context.Context, pool queue.Pool, digest string) (queue.Pin, error) {
	if pool.Image == "" {
		return queue.Pin{}, schema.Errorf(schema.CodeInvalidRequest, "the host's own interpreters are no image, so none can be made from them; push one with `sandfleet image push`, and start from that")
	}
	var refusal error = unavailable("image %q is not in the catalogue, and no live worker of this release has the build of it that is needed; push it with `sandfleet image push`", pool.Image)
	for _, e := range t.d.roster.offering(pool) {
		if e.Format < queue.Format4 || digest != "" && e.Digests[pool.Image] != digest {
			continue
		}
		pin, err := t.d.clientOf(queue.SessionRef{Tier: pool.Tier, Tenant: t.Name(), Instance: e.Instance}).ShareImage(ctx, pool.Image)
		if err == nil {
			return queue.Pin{Owner: imagestore.Fleet, Digest: pin, Trusted: t.d.roster.startedWith(pool.Tier, pin)}, nil
		}
		refusal = err
	}
	return queue.Pin{}, refusal
}

func (t tenant) PutLayer(ctx context.Context, tier schema.Tier, digest string, tar io.Reader) (schema.Layer, error) {
	return serve(ctx, t, "put_layer", func(ctx context.Context) (schema.Layer, error) {
		store, diffID, err := t.layerStore(ctx, tier, digest)
		if err != nil {
			return schema.Layer{}, err
		}
		if diffID, err = store.PutLayer(ctx, diffID, tar); err != nil {
			return schema.Layer{}, imageRefusal(err)
		}
		return describeLayer(ctx, store, diffID)
	})
}

func (t tenant) GetLayer(ctx context.Context, tier schema.Tier, digest string) (schema.Layer, error) {
	return serve(ctx, t, "get_layer", func(ctx context.Context) (schema.Layer, error) {
		store, diffID, err := t.layerStore(ctx, tier, digest)
		if err = cmp.Or(err, schema.CheckDigest("digest", digest)); err != nil {
			return schema.Layer{}, err
		}
		return describeLayer(ctx, store, diffID)
	})
}

func (t tenant) layerStore(ctx context.Context, tier schema.Tier, digest string) (store imagestore.Store, diffID v1.Hash, err error) {
	if err = t.rules.CheckBuilds(); err == nil && digest != "" {
		err = schema.CheckDigest("digest", digest)
		diffID, _ = v1.NewHash(digest) // It has been checked.
	}
	if err == nil {
		tier, err = t.layerTier(ctx, tier)
	}
	if err == nil {
		store, err = t.imageStore(ctx, tier)
	}
	return store, diffID, err
}

func describeLayer(ctx context.Context, store imagestore.Store, diffID v1.Hash) (schema.Layer, error) {
	layer, err := store.Layer(ctx, diffID)
	if errors.Is(err, snapshot.ErrNotFound) {
		return schema.Layer{}, schema.Errorf(schema.CodeNotFound, "the %s tier has no layer %s; upload it", store.Scope.Tier, diffID)
	}
	if err != nil {
		return schema.Layer{}, imageRefusal(err)
	}
	return schema.Layer{Digest: diffID.String(), SizeBytes: layer.Size()}, nil
}

// imageRefusal returns the refusal for a failure of imagestore's that trying again
// cannot mend, and any other error as it is.
func imageRefusal(err error) error {
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		return refusal
	}
	switch {
	case errors.Is(err, imagestore.ErrInvalid), errors.Is(err, imagestore.ErrDigest), errors.Is(err, filetree.ErrUnusable):
		return schema.Errorf(schema.CodeInvalidRequest, "%v", err)
	case errors.Is(err, snapshot.ErrNotFound):
		return schema.Errorf(schema.CodeNotFound, "%v; upload it to this tier, or make the image again", err)
	case errors.Is(err, snapshot.ErrMissing), errors.Is(err, snapshot.ErrDamaged):
		return imagestore.NotWhole(err)
	}
	return err
}
