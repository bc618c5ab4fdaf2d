package imagestore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// What a build keeps of a step is a snapshot with this prefix. If that ends a stage, this label has its layer.
const (
	StepPrefix = "b-"
	LayerLabel = "layer"
)

// Something is deleted once it has been unused for unusedRounds. If it was never seen in
// use, it must also be newRounds old, so that an upload has time to become an image.
const unusedRounds, newRounds = 5, 60

// kinds has the prefixes of all that is collected. Each refers only to later ones.
var kinds = []string{StepPrefix, "i-", "l-"}

type object struct{ owner, id string }

// Uses is what needs a tier's images from outside its store.
type Uses struct {
	roots []object
	// busy holds when each tenant's oldest work began that may need any image it could name then.
	busy map[string]time.Time
}

// NewUses returns none.
func NewUses() *Uses { return &Uses{busy: map[string]time.Time{}} }

// Image adds one that has a name or a session.
func (u *Uses) Image(owner, digest string) { u.roots = append(u.roots, object{owner, imageID(digest)}) }

// Steps adds the cached steps of a named image's build.
func (u *Uses) Steps(tenant string, ids []string) {
	for _, id := range ids {
		u.roots = append(u.roots, object{tenant, id})
	}
}

// Busy adds unfinished work of a tenant's.
func (u *Uses) Busy(tenant string, since time.Time) {
	for _, owner := range []string{tenant, Fleet} {
		if oldest, ok := u.busy[owner]; !ok || since.Before(oldest) {
			u.busy[owner] = since
		}
	}
}

// Collector deletes one tier's images, layers and cached steps that nothing needs.
// Any number may run at once. Their chunks are then for snapshot.Store.Collect.
type Collector struct {
	Snapshots *snapshot.Store
	Tier      schema.Tier
	// Round is the time between calls of Collect.
	Round time.Duration
	// Owners lists the scopes that have snapshots, and Uses finds the rest.
	Owners func(context.Context) ([]string, error)
	Uses   func(context.Context) (*Uses, error)

	seen map[object]sighting
}

// sighting is what earlier rounds have seen of one writing of an object.
type sighting struct {
	created, unusedSince time.Time
	wasUsed              bool
}

// Collects reports whether a Collector deals with a snapshot's id.
func Collects(id string) bool {
	return slices.ContainsFunc(kinds, func(kind string) bool { return strings.HasPrefix(id, kind) })
}

// Collect does one round, and counts what it has deleted.
func (c *Collector) Collect(ctx context.Context) (deleted int, err error) {
	garbage, err := c.garbage(ctx)
	for owner, ids := range garbage {
		n, failure := c.Snapshots.Retire(ctx, snapshot.Scope{Tenant: owner, Tier: c.Tier}, ids, c.Round, func(ctx context.Context, ids []string) ([]string, error) {
			still, err := c.garbage(ctx)
			slices.Sort(ids)
			return slices.DeleteFunc(still[owner], func(id string) bool { _, announced := slices.BinarySearch(ids, id); return !announced }), err
		})
		deleted, err = deleted+n, errors.Join(err, failure)
	}
	return deleted, err
}

// garbage returns each owner's ids that may go now.
func (c *Collector) garbage(ctx context.Context) (map[string][]string, error) {
	uses, err := c.Uses(ctx)
	if err != nil {
		return nil, err
	}
	all, err := c.manifests(ctx)
	if err != nil {
		return nil, err
	}
	// What is not used, but may not go yet, still needs what it refers to.
	used, needed := map[object]bool{}, map[object]bool{}
	add := func(to map[object]bool, objects []object) {
		for _, o := range objects {
			to[o] = true
		}
	}
	add(used, uses.roots)
	for _, m := range all {
		if !Collects(m.ID) {
			add(used, references(m))
		}
	}
	seen, garbage := map[object]sighting{}, map[string][]string{}
	for _, kind := range kinds {
		for _, m := range all {
			if !strings.HasPrefix(m.ID, kind) {
				continue
			}
			o := object{m.Tenant, m.ID}
			switch seen[o] = c.seen[o].next(m.CreatedAt, used[o]); {
			case used[o]:
				add(used, references(m))
			case needed[o] || !c.ripe(seen[o], uses.busy[o.owner]):
				add(needed, references(m))
			default:
				garbage[o.owner] = append(garbage[o.owner], o.id)
			}
		}
	}
	c.seen = seen
	return garbage, nil
}

func (s sighting) next(created time.Time, used bool) sighting {
	switch {
	case used:
		return sighting{created: created, wasUsed: true}
	case !s.created.Equal(created):
		return sighting{created: created, unusedSince: time.Now()}
	case s.unusedSince.IsZero():
		s.unusedSince = time.Now()
	}
	return s
}

func (c *Collector) ripe(s sighting, busySince time.Time) bool {
	due := s.unusedSince.Add(unusedRounds * c.Round)
	return time.Now().After(due) && (s.wasUsed || time.Since(s.created) > newRounds*c.Round) && (busySince.IsZero() || busySince.After(due))
}

func (c *Collector) manifests(ctx context.Context) (all []snapshot.Manifest, err error) {
	owners, err := c.Owners(ctx)
	for i := 0; i < len(owners) && err == nil; i++ {
		var list []snapshot.Manifest
		list, err = c.Snapshots.List(ctx, snapshot.Scope{Tenant: owners[i], Tier: c.Tier})
		for _, m := range list {
			if _, unread := readDescription(m); m.Format == 0 || strings.HasPrefix(m.ID, "i-") && errors.Is(unread, snapshot.ErrNewer) {
				return nil, fmt.Errorf("no image is collected until snapshot %q of tenant %q can be read or is deleted", m.ID, m.Tenant)
			}
		}
		all = append(all, list...)
	}
	return all, err
}

// references takes a layer to be both its owner's and the Fleet's, since either would serve.
func references(m snapshot.Manifest) (objects []object) {
	if m.ImageOwner != "" {
		objects = append(objects, object{m.ImageOwner, imageID(m.ImageDigest)})
	}
	var layers []v1.Hash
	if diffID, err := v1.NewHash(m.Labels[LayerLabel]); err == nil {
		layers = append(layers, diffID)
	}
	if image, err := readDescription(m); err == nil {
		layers = image.Config.RootFS.DiffIDs
	}
	for _, diffID := range layers {
		objects = append(objects, object{m.Tenant, layerID(diffID)}, object{Fleet, layerID(diffID)})
	}
	return objects
}
