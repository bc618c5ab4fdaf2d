package dispatcher

import (
	"maps"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func (r *roster) alive(e entry) bool { return !e.Leaving && time.Since(e.at) < r.silence }

// pool also answers for queue.AnyImage.
func (e entry) pool(want queue.Pool) (schema.Pool, bool) {
	if e.Tier != want.Tier {
		return schema.Pool{}, false
	}
	if all := e.Status.Catalogue; want.Image == queue.AnyImage && len(all) > 0 {
		return schema.Pool{Tier: e.Tier, Image: queue.AnyImage, Warm: all[0].Warm, Problem: all[0].Problem}, true
	}
	for _, pool := range e.Status.Pools {
		if pool.Image == want.Image {
			return pool, true
		}
	}
	return schema.Pool{}, false
}

// pools returns all that the worker has on the report's tier.
func (e entry) pools() []schema.Pool {
	if all, has := e.pool(queue.Pool{Tier: e.Tier, Image: queue.AnyImage}); has {
		return append(slices.Clip(e.Status.Pools), all)
	}
	return e.Status.Pools
}

// some reports whether a live worker of a tier matches.
func (r *roster) some(tier schema.Tier, matches func(entry) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if e.Tier == tier && r.alive(e) && matches(e) {
			return true
		}
	}
	return false
}

// offering returns the live workers that have a pool, working or not.
func (r *roster) offering(pool queue.Pool) []entry {
	return slices.DeleteFunc(r.live(), func(e entry) bool { _, has := e.pool(pool); return !has })
}

func (r *roster) serves(pool queue.Pool) bool { return r.reads(pool, 0) }

// deserted reports whether a pool is known to have no live worker.
func (r *roster) deserted(pool queue.Pool) bool { return r.sure() && !r.serves(pool) }

// reads reports whether a live worker of a pool reads a format above the first.
func (r *roster) reads(pool queue.Pool, format queue.Format) bool {
	return r.some(pool.Tier, func(e entry) bool { _, has := e.pool(pool); return has && e.Format >= format })
}

// hasImage reports whether a live worker of a pool has its image with that digest.
func (r *roster) hasImage(pool queue.Pool, digest string) bool {
	return r.some(pool.Tier, func(e entry) bool { return e.Digests[pool.Image] == digest })
}

// startedWith is hasImage for an image of any name.
func (r *roster) startedWith(tier schema.Tier, digest string) bool {
	return r.some(tier, func(e entry) bool { return slices.Contains(slices.Collect(maps.Values(e.Digests)), digest) })
}

// cached reports whether a live worker has fetched an image of the catalogue.
func (r *roster) cached(tier schema.Tier, pin queue.Pin) bool {
	mark := pin.Mark()
	return r.some(tier, func(e entry) bool { return slices.Contains(e.Marks, mark) })
}

// languages returns each different set that a pool's live workers report.
func (r *roster) languages(pool queue.Pool) (sets []schema.LanguageSet) {
	r.some(pool.Tier, func(e entry) bool {
		if p, has := e.pool(pool); has && !slices.Contains(sets, p.Languages) {
			sets = append(sets, p.Languages)
		}
		return false
	})
	return sets
}

// problem says why no worker can take every job of a tier, or is empty if one can.
func (r *roster) problem(tier schema.Tier) string {
	problem := "no worker has reported"
	for _, e := range r.live() {
		// A cordoned worker counts, or a balancer could cut off the call that uncordons it.
		if e.Tier != tier || e.Status.Draining && !e.Status.Cordoned {
			continue
		}
		pools := e.pools()
		broken := slices.IndexFunc(pools, func(p schema.Pool) bool { return p.Problem != "" })
		if broken < 0 {
			return ""
		}
		problem = pools[broken].Problem
	}
	return problem
}
