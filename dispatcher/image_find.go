package dispatcher

import (
	"cmp"
	"context"
	"time"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// target is the image on which a request is to run, and the pool that runs it.
type target struct {
	pool queue.Pool
	// name is empty for the host's own interpreters.
	name string
	// The rest is set only for an image of the catalogue. It is stored on home.
	pin       queue.Pin
	home      schema.Tier
	languages schema.LanguageSet
}

// basis is the image of the snapshot or session that a request goes on from. It is zero if there is none.
type basis struct {
	tier   schema.Tier
	digest string
	pin    queue.Pin
}

func basisOf(m snapshot.Manifest) basis { return basis{m.Tier, m.ImageDigest, saved.PinOf(m)} }

// findImage holds an image to the policy, and says what it stands for now. An empty name is the default.
func (t tenant) findImage(ctx context.Context, tier schema.Tier, name string, from basis) (target, error) {
	if from.pin.Set() {
		return t.keepImage(tier, name, from)
	}
	if err := t.d.served.ready(); err != nil {
		return target{}, cmp.Or(t.checkListed(name), err)
	}
	if name = cmp.Or(name, t.d.served.defaultImage(tier)); name != queue.HostImage {
		if err := t.d.catalogue.catchUp(ctx); err != nil {
			return target{}, err
		}
	}
	name = t.d.standardFor(name)
	owners := []string{t.Name(), imagestore.Fleet}
	if from != (basis{}) {
		owners = owners[1:] // It was made on a worker's own image, for which no tenant's stands in.
	}
	entry, found := t.d.catalogue.find(name, owners...)
	if err := t.checkImage(name, entry.Owner); err != nil {
		return target{}, err
	}
	own, err := t.d.served.pool(tier, name)
	if !found || err == nil && entry.Owner == imagestore.Fleet && t.d.staysWithWorkers(own, entry, from) {
		return target{pool: own, name: own.Image}, err
	}
	return t.d.pinned(tier, target{name: name, pin: entry.Pin, home: entry.Tier, languages: entry.Languages})
}

// checkListed refuses what needs no catalogue to be refused.
func (t tenant) checkListed(name string) error {
	if t.rules.AllowBuilds || name == "" {
		return nil
	}
	return t.rules.CheckImage(name)
}

// checkImage takes an empty owner for a worker's own image.
func (t tenant) checkImage(name, owner string) error {
	if owner == t.Name() {
		return t.rules.CheckBuilds()
	}
	return t.rules.CheckImage(name)
}

// standardFor gives a default to a tier whose workers have never had an image of their own.
func (d *Dispatcher) standardFor(name string) string {
	if name != queue.AnyImage {
		return schema.ImageName(name)
	}
	if _, found := d.catalogue.find("data", imagestore.Fleet); found {
		return "data"
	}
	return "base"
}

// staysWithWorkers reports whether a name that the fleet has, and workers too, is to mean theirs.
func (d *Dispatcher) staysWithWorkers(own queue.Pool, entry queue.Entry, from basis) bool {
	all := queue.Pool{Tier: own.Tier, Image: queue.AnyImage}
	switch {
	case !d.served.knows(all):
		return true
	case from.digest != "" && from.digest != entry.Digest:
		return !d.roster.deserted(own)
	}
	return d.roster.serves(own) && !d.roster.serves(all)
}

// keepImage goes on with a pin that a worker has recorded. Its word holds only on its own tier.
func (t tenant) keepImage(tier schema.Tier, name string, from basis) (target, error) {
	pin := from.pin
	if pin.Owner != t.Name() && pin.Owner != imagestore.Fleet {
		return target{}, schema.Errorf(schema.CodeSnapshotDamaged, "the snapshot names an image that is not this tenant's; use another snapshot")
	}
	if err := t.checkImage(name, pin.Owner); err != nil {
		return target{}, err
	}
	if tier != from.tier {
		return t.d.pinned(tier, target{name: name, home: from.tier, pin: queue.Pin{Owner: pin.Owner, Digest: pin.Digest, Trusted: t.d.catalogue.trusts(pin.Digest)}})
	}
	pool, err := t.d.served.pool(tier, queue.AnyImage)
	return target{pool: pool, name: name, pin: pin, home: tier}, err
}

// pinned adds the pool. An operator vouches for an image by starting a worker with it, too.
func (d *Dispatcher) pinned(tier schema.Tier, to target) (_ target, err error) {
	to.pin.Trusted = to.pin.Trusted || d.roster.startedWith(tier, to.pin.Digest)
	to.pool, err = d.served.pool(tier, queue.AnyImage)
	return to, err
}

// followCatalogue keeps the copy fresh, so that no request has much to read.
func (d *Dispatcher) followCatalogue(ctx context.Context) {
	if d.queue.Connected() && d.served.ready() == nil {
		_ = d.catalogue.catchUp(ctx) // Whoever needs it tries again.
	}
}

// keepDefaultWarm is for a tier whose default image is the catalogue's.
func (d *Dispatcher) keepDefaultWarm(ctx context.Context, tier schema.Tier) {
	entry, found := d.catalogue.find(d.standardFor(d.served.defaultImage(tier)), imagestore.Fleet)
	if !found {
		return
	}
	to, err := d.pinned(tier, target{name: entry.Name, pin: entry.Pin, home: entry.Tier})
	if err != nil {
		return // The tier has no worker that could.
	}
	if err := d.bringImage(ctx, to, 0); err == nil {
		d.queue.Workers.KeepWarm(tier, to.pin)
	} else if ctx.Err() == nil {
		d.log.Warn("cannot copy the default image to a tier", "tier", tier, "image", to.name, "error", err)
		queue.Sleep(ctx, time.Minute)
	}
}
