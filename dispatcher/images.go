package dispatcher

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

func describeEntry(e queue.Entry) schema.Image {
	scope, owner := schema.ScopeTenant, e.Owner
	if e.Owner == imagestore.Fleet {
		scope, owner = schema.ScopeFleet, ""
	}
	return schema.Image{
		Name: e.Name, Digest: e.Digest, Scope: scope, Languages: e.Languages, WorkDir: e.WorkDir, SizeBytes: e.SizeBytes,
		Source: e.Source, Warm: e.Trusted, Labels: e.Labels, CreatedAt: e.CreatedAt, Tenant: owner,
	}
}

func unknownImage(name string) error {
	return schema.Errorf(schema.CodeNotFound, "there is no image %.140q; build or push it, or see GET /v1/images for the names", name)
}

// workersImages describes those that live workers were started with, and names a tier of each.
func (t tenant) workersImages() (map[string]schema.Image, map[string]schema.Tier) {
	images, tiers := map[string]schema.Image{}, map[string]schema.Tier{}
	for _, e := range t.d.roster.live() {
		for _, pool := range e.Status.Pools {
			if pool.Image == "" || config.Weaker(e.Tier, t.rules.MinimumTier) {
				continue
			}
			image := schema.Image{Name: pool.Image, Digest: e.Digests[pool.Image], Scope: schema.ScopeWorker, Languages: pool.Languages, Warm: true}
			if other, seen := images[pool.Image]; seen && other.Digest != image.Digest {
				image.Digest = ""
			}
			images[pool.Image], tiers[pool.Image] = image, e.Tier
		}
	}
	return images, tiers
}

func (t tenant) ListImages(ctx context.Context) ([]schema.Image, error) {
	names, err := t.d.names(ctx)
	if err != nil || t.sees == noWork {
		return nil, t.d.refuse(ctx, err)
	}
	images, _ := t.workersImages()
	for _, e := range names.of(imagestore.Fleet) {
		images[e.Name] = describeEntry(e)
	}
	maps.DeleteFunc(images, func(name string, _ schema.Image) bool { return t.rules.CheckImage(name) != nil })
	for _, e := range names.of(t.Name()) {
		images[e.Name] = describeEntry(e)
	}
	list := slices.Collect(maps.Values(images))
	if t.sees == allWork {
		names.each(func(e queue.Entry) {
			if e.Owner != imagestore.Fleet {
				list = append(list, describeEntry(e))
			}
		})
	}
	slices.SortFunc(list, func(a, b schema.Image) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Tenant, b.Tenant))
	})
	return list, nil
}

func (t tenant) GetImage(ctx context.Context, name string) (schema.Image, error) {
	image, err := t.getImage(ctx, name)
	return image, t.d.refuse(ctx, err)
}

func (t tenant) getImage(ctx context.Context, name string) (schema.Image, error) {
	if name == "" {
		p, err := t.admitSession(ctx, schema.SessionRequest{}, basis{})
		if name = cmp.Or(p.name, queue.HostImage); err != nil {
			return schema.Image{}, err
		}
	}
	names, err := t.d.names(ctx)
	if err != nil {
		return schema.Image{}, err
	}
	name = schema.ImageName(name)
	entry, found := names.find(name, t.Name(), imagestore.Fleet)
	if entry.Owner != t.Name() && t.rules.CheckImage(name) != nil {
		return schema.Image{}, unknownImage(name)
	}
	if found {
		return describeEntry(entry), nil
	}
	images, _ := t.workersImages()
	if image, found := images[name]; found {
		return image, nil
	}
	return schema.Image{}, unknownImage(name)
}

// DeleteImage needs no allow_builds, so that a tenant that has lost it can free its share of the store.
func (t tenant) DeleteImage(ctx context.Context, name string) error {
	_, err := serve(ctx, t, "delete_image", func(ctx context.Context) (any, error) {
		if name == "" {
			return nil, unknownImage(name)
		}
		image, err := t.getImage(ctx, name)
		if err != nil {
			return nil, err
		}
		entry, found := t.d.catalogue.find(image.Name, t.Name(), t.owner())
		switch {
		case image.Scope == schema.ScopeWorker:
			return nil, schema.Errorf(schema.CodeConflict, "image %q is not in the catalogue; start its workers without it", image.Name)
		case !found:
			return nil, schema.Errorf(schema.CodeForbidden, "image %q is the whole fleet's, and only an operator's key can delete it", image.Name)
		}
		if err = t.d.queue.Catalogue.Put(ctx, queue.Entry{Name: entry.Name, Pin: queue.Pin{Owner: entry.Owner}}); err == nil {
			t.actOnImage(telemetry.ActDeleteImage, entry)
			_ = t.d.queue.Catalogue.PutLog(ctx, entry.Owner, entry.Name, nil) // Nobody can read one that is left.
		}
		return nil, err
	})
	return err
}

// ExportImage needs allow_builds, since it shows the files that only root could read.
func (t tenant) ExportImage(ctx context.Context, name string, to io.Writer) error {
	_, err := serve(ctx, t, "export_image", func(ctx context.Context) (any, error) {
		if err := t.rules.CheckBuilds(); err != nil {
			return nil, err
		}
		found, err := t.getImage(ctx, name)
		if err != nil {
			return nil, err
		}
		ctx, end := context.WithCancel(ctx)
		defer end()
		go t.d.queue.Catalogue.Announce(ctx, t.Name())
		entry, stored := t.d.catalogue.find(found.Name, t.Name(), imagestore.Fleet)
		if !stored {
			_, tiers := t.workersImages()
			entry.Tier = tiers[found.Name]
			if entry.Pin, err = t.share(ctx, queue.Pool{Tier: entry.Tier, Image: found.Name}, ""); err != nil {
				return nil, err
			}
		}
		store := t.d.imagesOf(entry.Owner, entry.Tier)
		image, err := store.Image(ctx, entry.Digest)
		if err == nil {
			err = store.Export(ctx, image, found.Name, to)
		}
		return nil, imageRefusal(err)
	})
	return err
}
