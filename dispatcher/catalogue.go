package dispatcher

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
)

// catalogue is this dispatcher's copy of the fleet's names.
type catalogue struct {
	queue *queue.Queue
	life  context.Context

	reads singleflight.Group
	// The next four belong to the read in progress.
	mark, connection uint64
	read, created    time.Time

	mu      sync.RWMutex
	byOwner map[string]map[string]queue.Entry
	// unread counts entries that this release cannot read.
	unread int
}

// catchUp returns once the copy has every change that was stored before the call.
// Callers share one read, which is one round trip if nothing has changed.
func (c *catalogue) catchUp(ctx context.Context) error {
	for asked := time.Now(); ; {
		select {
		case done := <-c.reads.DoChan("", func() (any, error) { return time.Now(), c.follow() }):
			if done.Err != nil || !done.Val.(time.Time).Before(asked) {
				return done.Err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// follow starts again if it may have missed a deletion, or NATS has another catalogue.
func (c *catalogue) follow() error {
	began, connection, mark, created, last := time.Now(), c.queue.Connections(), c.mark, c.created, c.mark
	if connection != c.connection {
		var err error
		if created, last, err = c.queue.Catalogue.Extent(c.life); err != nil {
			return err
		}
	}
	anew := !created.Equal(c.created) || last < mark || began.Sub(c.read.Round(0)) > queue.DeletedFor/2
	if anew {
		mark = 0
	}
	entries, mark, unread, err := c.queue.Catalogue.Since(c.life, mark)
	if err != nil {
		return err
	}
	c.mark, c.connection, c.read, c.created = mark, connection, began, created
	c.mu.Lock()
	defer c.mu.Unlock()
	if anew {
		c.byOwner, c.unread = map[string]map[string]queue.Entry{}, 0
	}
	c.unread += unread
	for _, e := range entries {
		if c.byOwner[e.Owner] == nil {
			c.byOwner[e.Owner] = map[string]queue.Entry{}
		}
		if c.byOwner[e.Owner][e.Name] = e; e.Deleted() {
			delete(c.byOwner[e.Owner], e.Name)
		}
	}
	return nil
}

// find returns the entry of the first of the owners that has the name.
func (c *catalogue) find(name string, owners ...string) (queue.Entry, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, owner := range owners {
		if e, ok := c.byOwner[owner][name]; ok {
			return e, true
		}
	}
	return queue.Entry{}, false
}

func (c *catalogue) of(owner string) []queue.Entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.byOwner[owner]))
}

func (c *catalogue) count(owner string) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.byOwner[owner])
}

// trusts reports whether an operator has named an image with this digest.
func (c *catalogue) trusts(digest string) bool {
	return slices.ContainsFunc(c.of(imagestore.Fleet), func(e queue.Entry) bool { return e.Trusted && e.Digest == digest })
}

// each visits every entry, and reports whether those are all that there are.
func (c *catalogue) each(visit func(queue.Entry)) (whole bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, entries := range c.byOwner {
		for _, e := range entries {
			visit(e)
		}
	}
	return c.unread == 0
}

// names catches up, once the fleet's streams are there.
func (d *Dispatcher) names(ctx context.Context) (*catalogue, error) {
	if err := d.served.await(ctx, d.served.ready); err != nil {
		return nil, err
	}
	return d.catalogue, d.catalogue.catchUp(ctx)
}
