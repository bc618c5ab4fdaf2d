package dispatcher

import (
	"cmp"
	"context"
	"errors"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// checkLanguages is checkLanguage for a job's code and for its checker.
func (d *Dispatcher) checkLanguages(to target, req schema.Request) (needs schema.Language, err error) {
	if needs, err = d.checkLanguage(to, queue.LanguageOf(req)); err != nil || req.Checker == nil {
		return needs, err
	}
	checkerNeeds, err := d.checkLanguage(to, cmp.Or(req.Checker.Language, schema.Python))
	if refusal, refused := errors.AsType[*schema.Error](err); refused {
		refusal.Field, refusal.Message = "checker.language", "the checker's "+refusal.Message
	}
	return cmp.Or(needs, checkerNeeds), err
}

// checkLanguage refuses a language that a pool is known to lack: by the word of
// all its live workers, or while it has none, by what was last recorded. It
// returns the language if only some of those workers lack it.
func (d *Dispatcher) checkLanguage(to target, language schema.Language) (needs schema.Language, err error) {
	if language == "" {
		return "", nil
	}
	pool, sets := queue.Pool{Tier: to.pool.Tier, Image: to.name}, []schema.LanguageSet{to.languages}
	if !to.pin.Set() {
		sets = d.roster.languages(pool)
	}
	if len(sets) == 0 {
		sets = append(sets, d.served.languages(pool))
	}
	lacking := 0
	for _, set := range sets {
		if set.Lacks(language) {
			lacking++
		}
	}
	switch lacking {
	case 0:
		return "", nil
	case len(sets):
		return "", pool.MissingLanguage(language, union(sets))
	}
	return language, nil
}

// union is unknown if any of the sets is.
func union(sets []schema.LanguageSet) schema.LanguageSet {
	var all []schema.Language
	for _, set := range sets {
		if set == (schema.LanguageSet{}) {
			return set
		}
		all = append(all, set.List()...)
	}
	return schema.NewLanguageSet(all...)
}

func (c *served) languages(pool queue.Pool) schema.LanguageSet {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pools[pool]
}

// learnLanguages records each change in a pool's languages, for when its workers are away.
func (c *served) learnLanguages(ctx context.Context) error {
	for _, s := range c.changedLanguages() {
		if err := c.add(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (c *served) changedLanguages() (changed []queue.Served) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for pool, recorded := range c.pools {
		if sets := c.roster.languages(pool); len(sets) > 0 && union(sets) != recorded {
			changed = append(changed, queue.Served{Pool: pool, Default: c.defaults[pool.Tier] == pool.Image, Languages: union(sets)})
		}
	}
	return changed
}
