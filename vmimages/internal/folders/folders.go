// Package folders keeps folders that are costly to make, up to a size.
package folders

import (
	"container/list"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// deleteAfter leaves the processors to the job for which room was made.
const deleteAfter = 100 * time.Millisecond

// Cache deletes the folders that were least recently used. Those in use may pass its limit.
// It lasts as long as its process, so nothing is synced.
type Cache struct {
	dir   string
	limit int64

	mu    sync.Mutex
	used  int64
	items map[string]*item
	// idle has the items that nobody uses, the oldest first.
	idle list.List
	// doomed has those that are yet to be deleted. While there are any, deleted is closed after the next batch.
	doomed      []*item
	doomedBytes int64
	deleted     chan struct{}
}

type item struct {
	key, dir string
	// made is closed when the attempt to make the folder has ended.
	made  chan struct{}
	bytes int64
	users int
	place *list.Element
}

// New takes over dir, and deletes whatever is in it.
func New(dir string, limit int64) (*Cache, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	return &Cache{dir: dir, limit: limit, items: map[string]*item{}}, os.MkdirAll(dir, 0o755)
}

// Used returns the bytes of disk that the finished folders take.
func (c *Cache) Used() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// Has reports whether a key's folder is there, or being made.
func (c *Cache) Has(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.items[key] != nil
}

// Get returns the folder for a key, which stays until release. If there is none,
// one caller fills an empty folder while the rest wait. If that fails, the next one tries.
func (c *Cache) Get(ctx context.Context, key string, fill func(dir string) error) (dir string, release func(), err error) {
	for {
		it, found := c.claim(key)
		if !found {
			if err := c.make(it, fill); err != nil {
				return "", nil, err
			}
		}
		select {
		case <-it.made:
		case <-ctx.Done():
			c.release(it)
			return "", nil, ctx.Err()
		}
		if it.dir != "" {
			return it.dir, sync.OnceFunc(func() { c.release(it) }), nil
		}
	}
}

func (c *Cache) claim(key string) (it *item, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if it, found = c.items[key]; !found {
		it = &item{key: key, made: make(chan struct{})}
		c.items[key] = it
	}
	if it.users++; it.place != nil {
		c.idle.Remove(it.place)
		it.place = nil
	}
	return it, found
}

// make forgets an item that fails, and leaves it in use so that it never becomes idle.
func (c *Cache) make(it *item, fill func(dir string) error) error {
	c.awaitDeletions(c.limit / 8)
	dir, err := os.MkdirTemp(c.dir, "")
	if err == nil {
		if err = fill(dir); err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		} else {
			it.dir, it.bytes = dir, size(dir)
		}
	}
	c.mu.Lock()
	if c.used += it.bytes; err != nil {
		delete(c.items, it.key)
	}
	c.mu.Unlock()
	close(it.made)
	c.trim()
	return err
}

func (c *Cache) release(it *item) {
	c.mu.Lock()
	if it.users--; it.users == 0 {
		it.place = c.idle.PushBack(it)
	}
	c.mu.Unlock()
	c.trim()
}

// trim forgets idle folders until the rest fit. Deleting them is slow, so nobody waits for that.
func (c *Cache) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.used > c.limit && c.idle.Len() > 0 {
		it := c.idle.Remove(c.idle.Front()).(*item)
		delete(c.items, it.key)
		c.used, c.doomedBytes, c.doomed = c.used-it.bytes, c.doomedBytes+it.bytes, append(c.doomed, it)
	}
	if len(c.doomed) > 0 && c.deleted == nil {
		c.deleted = make(chan struct{})
		time.AfterFunc(deleteAfter, c.deleteDoomed)
	}
}

func (c *Cache) deleteDoomed() {
	c.mu.Lock()
	batch, deleted := c.doomed, c.deleted
	c.doomed = nil
	c.mu.Unlock()
	var bytes int64
	for _, it := range batch {
		_ = os.RemoveAll(it.dir) // What is left goes at the next start.
		bytes += it.bytes
	}
	c.mu.Lock()
	c.doomedBytes, c.deleted = c.doomedBytes-bytes, nil
	c.mu.Unlock()
	close(deleted)
	c.trim()
}

// awaitDeletions returns once no more than so many bytes are yet to be deleted.
func (c *Cache) awaitDeletions(bytes int64) {
	for {
		c.mu.Lock()
		deleted, behind := c.deleted, c.doomedBytes > bytes
		c.mu.Unlock()
		if !behind {
			return
		}
		if deleted == nil {
			c.trim()
		} else {
			<-deleted
		}
	}
}

// Settle returns once the disk holds no more than Used.
func (c *Cache) Settle() { c.awaitDeletions(0) }

// size shares a file's blocks among its names, and counts something for a name that has none.
func size(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG {
			stat.Blocks /= max(int64(stat.Nlink), 1)
		}
		bytes += max(stat.Blocks, 1) * 512
		return nil
	})
	return bytes
}
