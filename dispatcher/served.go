package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// served knows which pools the fleet has ever served, and creates the streams
// of each tier when its first worker reports.
type served struct {
	queue   *queue.Queue
	roster  *roster
	o       Options
	changed broadcast

	mu      sync.Mutex
	problem error // why the streams cannot be used
	// pools holds the languages that each was last known to have.
	pools map[queue.Pool]schema.LanguageSet
	// defaults holds queue.AnyImage for a tier whose workers never had an image of their own.
	defaults map[schema.Tier]string
}

func newServed(q *queue.Queue, r *roster, o Options) *served {
	return &served{
		queue: q, roster: r, o: o, problem: unavailable("the dispatcher is still looking for its queue in NATS"),
		pools: map[queue.Pool]schema.LanguageSet{}, defaults: map[schema.Tier]string{},
	}
}

// keep runs until ctx ends. It loads anew after each reconnection, since the
// server may be another, with an empty store.
func (c *served) keep(ctx context.Context) {
	var loadedAt uint64
	var complained time.Time
	for ctx.Err() == nil {
		news, pause := c.roster.news.next(), queue.Heartbeat
		var err error
		if connection := c.queue.Connections(); connection != loadedAt && c.queue.Connected() {
			c.queue.Workers.RequestReports()
			if err = c.load(ctx); err == nil {
				loadedAt = connection
			}
		}
		if err == nil && loadedAt != 0 {
			err = cmp.Or(c.learn(ctx), c.learnLanguages(ctx))
		}
		if err != nil && ctx.Err() == nil && time.Since(complained) > 10*time.Second {
			complained = time.Now()
			c.o.Log.Warn("cannot set up the queue; NATS needs JetStream, version 2.12 or later, and as many servers as --replicas; still trying", "error", err)
		}
		if loadedAt == 0 {
			pause = 100 * time.Millisecond
		}
		c.changed.send()
		select {
		case <-news:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// storage asks for partitions only once a tier has workers, and all of them can see those.
func (c *served) storage(tier schema.Tier) queue.Storage {
	storage := c.o.Storage
	if !c.roster.some(tier, func(entry) bool { return true }) || c.roster.some(tier, func(e entry) bool { return e.Format < queue.Format7 }) {
		storage.Partitions = 1
	}
	return storage
}

// grow adds partitions to the tiers that have fewer than was asked for.
func (c *served) grow(ctx context.Context) {
	if c.o.Storage.Partitions <= 1 || !c.roster.sure() {
		return
	}
	for _, tier := range c.tiers() {
		if grown, err := c.queue.Streams.Grow(ctx, tier, c.storage(tier)); grown {
			c.o.Log.Info("added partitions, which take jobs in 20 s", "tier", tier, "partitions", c.o.Storage.Partitions)
		} else if err != nil && ctx.Err() == nil {
			c.o.Log.Warn("cannot add partitions yet; still trying", "tier", tier, "error", err)
			queue.Sleep(ctx, queue.Lease)
		}
	}
}

func (c *served) load(ctx context.Context) error {
	if err := c.queue.Streams.Prepare(ctx, c.o.Storage); err != nil {
		return err
	}
	recorded, err := c.queue.Pools.List(ctx)
	if err != nil {
		return err
	}
	for _, tier := range schema.Tiers() {
		if slices.Contains(c.tiers(), tier) || slices.ContainsFunc(recorded, func(s queue.Served) bool { return s.Tier == tier }) {
			if err := c.queue.Streams.PrepareTier(ctx, tier, c.storage(tier)); err != nil {
				return err
			}
		}
	}
	c.mu.Lock()
	for _, s := range recorded {
		c.addLocked(s)
	}
	c.mu.Unlock()
	// The reports that were asked for may have changed a default. If the store is
	// too full to record that, results can still be served.
	_ = c.learn(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.problem = nil
	return nil
}

// recall adds the tiers that only other dispatchers have heard of so far, and
// reports whether there now are more than those known.
func (c *served) recall(ctx context.Context, known []schema.Tier) (found bool, err error) {
	recorded, err := queue.Retry(ctx, func() ([]queue.Served, error) { return c.queue.Pools.List(ctx) })
	if err != nil {
		return false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range recorded {
		if !slices.Contains(known, s.Tier) {
			c.addLocked(s)
		}
	}
	return len(c.defaults) > len(known), nil
}

func (c *served) addLocked(s queue.Served) {
	c.pools[s.Pool] = s.Languages
	if image, has := c.defaults[s.Tier]; s.Default || !has || image == queue.AnyImage {
		c.defaults[s.Tier] = s.Image
	}
}

// learn records what workers have offered and is not yet known.
func (c *served) learn(ctx context.Context) error {
	for _, s := range c.missing() {
		if !slices.Contains(c.tiers(), s.Tier) {
			if err := c.queue.Streams.PrepareTier(ctx, s.Tier, c.storage(s.Tier)); err != nil {
				return err
			}
		}
		if err := c.add(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (c *served) add(ctx context.Context, s queue.Served) error {
	if s.Oversized() {
		return nil
	}
	if err := c.queue.Pools.Add(ctx, s); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addLocked(s)
	return nil
}

// maxPools bounds the names of images that a tier's workers were ever started with.
// Their records last for ever, in a part of the store that all tiers share.
const maxPools = 4096

// missing returns new pools, and a new default image for each tier where no
// live worker has the old one first. So during a change of image, the default
// moves when the last old worker has left.
func (c *served) missing() (missing []queue.Served) {
	live, departed := c.roster.all()
	c.mu.Lock()
	defer c.mu.Unlock()
	settled, fresh, recorded := map[schema.Tier]bool{}, map[schema.Tier]int{}, map[schema.Tier]int{}
	for pool := range c.pools {
		recorded[pool.Tier]++
	}
	for _, e := range live {
		if image, has := c.defaults[e.Tier]; has && len(e.Status.Pools) > 0 && image == e.Status.Pools[0].Image {
			settled[e.Tier] = true
		}
	}
	for n, e := range slices.Concat(live, departed) {
		if image, has := c.defaults[e.Tier]; has && image != queue.AnyImage && n >= len(live) {
			settled[e.Tier] = true // A worker that has gone served its pools, but moves no default.
		}
		for i, pool := range e.Status.Pools {
			s := queue.Served{Pool: queue.Pool{Tier: e.Tier, Image: pool.Image}, Default: i == 0 && !settled[e.Tier], Languages: pool.Languages}
			_, known := c.pools[s.Pool]
			if !known && (recorded[e.Tier]+fresh[e.Tier] >= maxPools || s.Oversized()) {
				continue
			}
			if s.Default || !known && !slices.ContainsFunc(missing, func(m queue.Served) bool { return m.Pool == s.Pool }) {
				missing, settled[e.Tier] = append(missing, s), true
				fresh[e.Tier]++
			}
		}
		all := queue.Served{Pool: queue.Pool{Tier: e.Tier, Image: queue.AnyImage}}
		if _, known := c.pools[all.Pool]; !known && len(e.Status.Catalogue) > 0 && !slices.Contains(missing, all) {
			missing = append(missing, all)
		}
	}
	return missing
}

func (c *served) ready() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.problem
}

// current reports whether it has caught up with a tier's workers.
func (c *served) current(tier schema.Tier) bool {
	return !slices.ContainsFunc(c.missing(), func(s queue.Served) bool { return s.Tier == tier })
}

// tiers lists those ever served, strongest first.
func (c *served) tiers() []schema.Tier {
	c.mu.Lock()
	defer c.mu.Unlock()
	tiers := slices.DeleteFunc(schema.Tiers(), func(tier schema.Tier) bool { _, has := c.defaults[tier]; return !has })
	slices.Reverse(tiers)
	return tiers
}

func (c *served) defaultTier() schema.Tier {
	if c.o.DefaultTier != "" {
		return c.o.DefaultTier
	}
	return cmp.Or(c.tiers()...)
}

func (c *served) defaultImage(tier schema.Tier) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.o.DefaultImages[tier], c.o.DefaultImage, c.defaults[tier], queue.HostImage)
}

func (c *served) knows(pool queue.Pool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.pools[pool]
	return known
}

// pool refuses what was never served.
func (c *served) pool(tier schema.Tier, image string) (queue.Pool, error) {
	tiers := c.tiers()
	c.mu.Lock()
	defer c.mu.Unlock()
	pool := queue.Pool{Tier: tier, Image: image}
	if pool.Image == queue.HostImage {
		pool.Image = ""
	}
	refusal := &schema.Error{Code: schema.CodeUnavailable}
	switch _, known := c.pools[pool]; {
	case c.problem != nil:
		return pool, c.problem
	case known:
		return pool, nil
	case len(tiers) == 0:
		refusal = unavailable("no worker has joined this fleet yet; start one with `sandfleet worker`")
	case !slices.Contains(tiers, tier):
		refusal.Field = "tier"
		refusal.Message = fmt.Sprintf("this fleet has never served the %s tier; use one of %q, or start a worker with --tiers %s", tier, tiers, tier)
	case image == queue.AnyImage:
		refusal.Message = fmt.Sprintf("the workers of the %s tier are of a release that has no catalogue of images; upgrade one", tier)
	default:
		refusal.Field = "image"
		refusal.Message = fmt.Sprintf("the catalogue has no image %[2]q, and no worker of the %[1]s tier has had it; name another, build it, or publish it with `sandfleet image push`", tier, image)
	}
	return pool, refusal
}

// await repeats a lookup while this may be behind a fleet that is
// starting, so that no order of starting its parts causes a refusal.
func (c *served) await(ctx context.Context, lookup func() error) error {
	var limit <-chan time.Time
	for {
		changed := c.changed.next()
		err := lookup()
		if refusal, ok := err.(*schema.Error); !ok || refusal.Code != schema.CodeUnavailable { //nolint:errorlint // Lookups wrap nothing.
			return err
		}
		if c.complete() == nil {
			return lookup()
		}
		if limit == nil {
			limit = time.After(3 * time.Second)
		}
		select {
		case <-changed:
		case <-limit:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// complete returns nil once it has caught up with a fleet that has started.
func (c *served) complete() error {
	if err := c.ready(); err != nil {
		return err
	}
	if len(c.tiers()) == 0 || len(c.missing()) > 0 || !c.expected() {
		return unavailable("the fleet's workers have not all joined yet; try again")
	}
	return nil
}

// expected reports whether every tier that this dispatcher was told of is there.
func (c *served) expected() bool {
	tiers := c.tiers()
	return !slices.ContainsFunc(c.o.Require, func(tier schema.Tier) bool { return !slices.Contains(tiers, tier) })
}
