package snapshot

import (
	"container/list"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// cache keeps chunks and whole parts as plain files, and evicts the least
// recently used. It holds only what this process wrote or verified, so a read
// needs no hashing and a write no sync.
type cache struct {
	dir   string
	limit int64

	mu sync.Mutex
	// used counts items and drafts, and idle the items that may be evicted.
	used, idle int64
	items      map[Sum]*item
	// order has the items that nobody has pinned, the least recently used first.
	order list.List
	locks map[Sum]chan struct{}
}

type item struct {
	key   Sum
	path  string
	bytes int64
	pins  int
	place *list.Element
}

func chunkKey(scope Scope, c Chunk) Sum {
	return sha256.Sum256(fmt.Appendf(nil, "chunk %s %s %s %d", scope.Tier, scope.Tenant, c.Sum, c.Size))
}

func partKey(scope Scope, rows []ref) Sum {
	hash := sha256.New()
	fmt.Fprintf(hash, "part %s %s ", scope.Tier, scope.Tenant)
	var row []byte
	for _, r := range rows {
		row = appendRow(row[:0], ref{Chunk: r.Chunk})
		hash.Write(row)
	}
	return Sum(hash.Sum(nil))
}

func newCache(dir string, limit int64) (*cache, error) {
	c := &cache{limit: limit, items: map[Sum]*item{}, locks: map[Sum]chan struct{}{}}
	if dir == "" {
		return c, nil
	}
	var err error
	if c.dir, err = filepath.Abs(filepath.Join(dir, "cached")); err != nil {
		return nil, err
	}
	if err := os.RemoveAll(c.dir); err != nil {
		return nil, err
	}
	return c, os.MkdirAll(c.dir, 0o700)
}

// lock waits until nobody else is filling key.
func (c *cache) lock(ctx context.Context, key Sum) (unlock func(), err error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		done, taken := c.locks[key]
		if !taken {
			done = make(chan struct{})
			c.locks[key] = done
			c.mu.Unlock()
			return func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.locks, key)
				close(done)
			}, nil
		}
		c.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// pin keeps a file from eviction until release.
func (c *cache) pin(key Sum) (path string, release func(), ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := c.items[key]
	if it == nil {
		return "", nil, false
	}
	if _, err := os.Stat(it.path); err != nil && it.pins == 0 {
		c.removeLocked(it)
		return "", nil, false
	}
	return it.path, c.pinLocked(it), true
}

func (c *cache) pinLocked(it *item) (release func()) {
	if it.pins++; it.place != nil {
		c.order.Remove(it.place)
		it.place, c.idle = nil, c.idle-it.bytes
	}
	return sync.OnceFunc(func() {
		c.mu.Lock()
		if it.pins--; it.pins == 0 {
			it.place, c.idle = c.order.PushBack(it), c.idle+it.bytes
		}
		c.mu.Unlock()
		c.trim()
	})
}

// open returns a cached file, or nil. Eviction does not disturb an open file.
func (c *cache) open(key Sum) *os.File {
	path, release, ok := c.pin(key)
	if !ok {
		return nil
	}
	defer release()
	file, _ := os.Open(path)
	return file
}

// touch marks a file as just used, and reports whether it is there.
func (c *cache) touch(key Sum) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := c.items[key]
	if it != nil && it.place != nil {
		c.order.MoveToBack(it.place)
	}
	return it != nil
}

// reserve makes room for n bytes. Unless they are needed, it refuses to pass the limit.
func (c *cache) reserve(n int64, needed bool) bool {
	c.mu.Lock()
	ok := needed || c.used-c.idle+n <= c.limit
	if ok {
		c.used += n
	}
	c.mu.Unlock()
	c.trim()
	return ok
}

func (c *cache) trim() {
	c.evict(func() *item {
		if c.used <= c.limit || c.order.Len() == 0 {
			return nil
		}
		return c.order.Front().Value.(*item)
	})
}

// drop evicts those of the files that are not in use.
func (c *cache) drop(keys []Sum) {
	for _, key := range keys {
		c.evict(func() *item { return c.items[key] })
	}
}

// evict removes what choose returns under the lock, until that is nil or in use.
// Deleting a large file is slow, so it happens outside the lock.
func (c *cache) evict(choose func() *item) {
	for {
		c.mu.Lock()
		it := choose()
		if it == nil || it.pins > 0 {
			c.mu.Unlock()
			return
		}
		c.removeLocked(it)
		c.mu.Unlock()
		os.Remove(it.path)
	}
}

func (c *cache) removeLocked(it *item) {
	c.order.Remove(it.place)
	delete(c.items, it.key)
	c.used, c.idle = c.used-it.bytes, c.idle-it.bytes
}
