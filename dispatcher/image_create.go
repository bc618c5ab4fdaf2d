package dispatcher

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// The most names that a tenant whose policy sets no max_images may have, and that the fleet may.
const (
	defaultMaxImages = 10_000
	maxFleetImages   = 100_000
)

// maxInspecting bounds the pushes, tags and snapshots that become images at once. Each has its files' names in memory.
const maxInspecting = 8

// made is an image whose layers are in its owner's store, or the fleet's, and that has no name yet.
type made struct {
	image  imagestore.Image
	tier   schema.Tier
	source string
	steps  []schema.BuildStep
	// holds has the ids of the tenant's snapshots in which the steps are cached.
	holds []string
}

func (t tenant) CheckBuilds() error { return t.d.refuse(context.Background(), t.rules.CheckBuilds()) }

func (t tenant) CreateImage(ctx context.Context, req schema.ImageRequest, emit func(schema.Event)) (schema.Image, error) {
	return serve(ctx, t, "image", func(ctx context.Context) (schema.Image, error) {
		if err := cmp.Or(t.rules.CheckBuilds(), req.Validate()); err != nil {
			return schema.Image{}, err
		}
		req.Name = schema.ImageName(req.Name)
		if err := t.checkRoomFor(ctx, req.Name); err != nil {
			return schema.Image{}, err
		}
		ctx, end := context.WithCancel(ctx)
		defer end()
		go t.d.queue.Catalogue.Announce(ctx, t.Name())
		log := queue.NewFeed(ctx, func(events []schema.Event) error {
			for i := 0; i < len(events) && emit != nil; i++ {
				emit(events[i])
			}
			return nil
		})
		defer log.Close()

		kept := &buildLog{began: time.Now()}
		m, err := t.makeImage(ctx, req, func(e schema.Event) {
			kept.add(e)
			log.Push(e)
		})
		var entry queue.Entry
		if err == nil {
			entry, err = t.nameImage(ctx, req, m)
		}
		if t.keepLog(ctx, req, kept, entry, imageRefusal(err)); err != nil {
			return schema.Image{}, imageRefusal(err)
		}
		image := describeEntry(entry)
		image.Steps = m.steps
		return image, nil
	})
}

func (t tenant) maxImages() int {
	if t.rules.FleetWide {
		return maxFleetImages
	}
	return cmp.Or(t.rules.MaxImages, defaultMaxImages)
}

func (t tenant) checkRoomFor(ctx context.Context, name string) error {
	names, err := t.d.names(ctx)
	if err != nil {
		return err
	}
	most, rule := t.maxImages(), "the tenant's max_images"
	if t.rules.FleetWide {
		rule = "the most that a fleet may have"
	}
	if _, replaces := names.find(name, t.owner()); !replaces && names.count(t.owner()) >= most {
		return schema.Errorf(schema.CodeStoreFull, "there are %d images already, which is %s; delete some", most, rule)
	}
	return nil
}

func (t tenant) makeImage(ctx context.Context, req schema.ImageRequest, emit func(schema.Event)) (made, error) {
	switch {
	case req.Dockerfile != "":
		return t.build(ctx, req, emit)
	case req.Registry != "":
		return t.importImage(ctx, req, emit)
	}
	if err := t.d.inspecting.Acquire(ctx, 1); err != nil {
		return made{}, err
	}
	defer t.d.inspecting.Release(1)
	if req.Snapshot != "" {
		return t.imageOfSnapshot(ctx, req)
	}
	tier, err := t.layerTier(ctx, req.Tier)
	if err != nil {
		return made{}, err
	}
	if req.Image != "" {
		if _, err := t.getImage(ctx, req.Image); err != nil {
			return made{}, err
		}
		_, image, err := t.storedImage(ctx, tier, req.Image, basis{})
		m := made{image: image, tier: tier, source: "image " + req.Image}
		if first, _ := t.d.catalogue.find(schema.ImageName(req.Image), t.owner()); first.Digest == image.Digest && first.Builder == t.Name() {
			m.holds = first.Holds
		}
		return m, err
	}
	store, err := t.imageStore(ctx, tier)
	if err != nil {
		return made{}, err
	}
	image, err := store.PutImage(ctx, req.Config, req.Preload)
	return made{image: image, tier: tier, source: "push"}, err
}

func (t tenant) imageOfSnapshot(ctx context.Context, req schema.ImageRequest) (made, error) {
	var name string
	from, err := t.inherit(ctx, req.Snapshot, &req.Tier, &name, &req.Limits)
	if err != nil {
		return made{}, err
	}
	tier, err := t.imageTier(ctx, req.Tier)
	if err != nil {
		return made{}, err
	}
	_, base, err := t.storedImage(ctx, tier, name, basisOf(from))
	if err != nil {
		return made{}, err
	}
	store, err := t.imageStore(ctx, tier)
	if err != nil {
		return made{}, err
	}
	files, err := t.d.snapshots.Get(ctx, from.Scope, from.ID)
	if err != nil {
		return made{}, err
	}
	layer, err := store.PutChanges(ctx, files)
	if err != nil {
		return made{}, err
	}
	source, config := "snapshot "+from.ID, base.Config.DeepCopy()
	if config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer); len(config.History) > 0 {
		config.History = append(config.History, v1.History{CreatedBy: source})
	}
	raw, err := json.Marshal(config)
	if err != nil {
		return made{}, err
	}
	image, err := store.PutImage(ctx, raw, req.Preload)
	return made{image: image, tier: tier, source: source}, err
}

// nameImage is the one write by which a new image comes into use.
func (t tenant) nameImage(ctx context.Context, req schema.ImageRequest, m made) (queue.Entry, error) {
	store, err := t.imageStore(ctx, m.tier)
	if err = cmp.Or(err, t.checkRoomFor(ctx, req.Name)); err != nil {
		return queue.Entry{}, err
	}
	entry := queue.Entry{
		Name: req.Name, Tier: m.tier, Holds: m.holds, Builder: t.Name(), Source: m.source, Labels: req.Labels, CreatedAt: time.Now().UTC(),
		Pin:     queue.Pin{Owner: t.owner(), Digest: m.image.Digest, Trusted: t.rules.Operator || t.d.catalogue.trusts(m.image.Digest)},
		WorkDir: m.image.Manifest.WorkDir, Languages: m.image.Languages(),
	}
	err = store.Keep(ctx, m.image, func(size int64) error {
		if entry.SizeBytes = size; ctx.Err() != nil {
			return ctx.Err()
		}
		return t.d.queue.Catalogue.Put(context.WithoutCancel(ctx), entry)
	})
	if err == nil {
		t.actOnImage(telemetry.ActNameImage, entry)
	}
	return entry, err
}

func (t tenant) actOnImage(act telemetry.Act, e queue.Entry) {
	fields := []any{"image", e.Name, "image_digest", e.Digest, "source", e.Source}
	if t.rules.Operator {
		fields = append(fields, "operator", t.rules.OperatorName)
	}
	t.d.act(act, t.Name(), e.Tier, fields...)
}
