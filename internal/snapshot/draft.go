package snapshot

import (
	"cmp"
	"errors"
	"os"
	"sync/atomic"
)

// block is the least that a write takes of a disk.
const block = 4 << 10

var (
	errNoCache   = errors.New("this process has no snapshot cache")
	errCacheFull = errors.New("the snapshot cache is full")
)

// draft is a file on its way into the cache.
type draft struct {
	cache *cache
	file  *os.File
	// needed lets the file pass the cache's limit.
	needed    bool
	bytes     atomic.Int64
	failed    atomic.Bool
	published bool
}

func (c *cache) draft(needed bool) (*draft, error) {
	if c.dir == "" {
		return nil, errNoCache
	}
	file, err := os.CreateTemp(c.dir, "")
	if err != nil {
		return nil, err
	}
	return &draft{cache: c, file: file, needed: needed}, nil
}

// keep caches some bytes, if it can.
func (c *cache) keep(key Sum, data []byte) {
	if c.touch(key) {
		return
	}
	if d, err := c.draft(false); err == nil {
		defer d.discard()
		_ = d.writeAt(data, 0)
		d.offer(key, int64(len(data)))
	}
}

// writeAt is safe for concurrent use. After a failure the draft cannot be published.
func (d *draft) writeAt(data []byte, offset int64) error {
	n := (int64(len(data)) + block - 1) / block * block
	if !d.needed && d.failed.Load() || !d.cache.reserve(n, d.needed) {
		d.failed.Store(true)
		return errCacheFull
	}
	d.bytes.Add(n)
	_, err := d.file.WriteAt(data, offset)
	if err != nil {
		d.failed.Store(true)
	}
	return err
}

// publish puts the file in the cache, pinned. If key is there already, that file is used.
func (d *draft) publish(key Sum, size int64) (path string, release func(), err error) {
	if d.failed.Load() {
		return "", nil, errCacheFull
	}
	// Anyone may read, since a jailed VMM is given a link. The folder keeps others out.
	if err := cmp.Or(d.file.Truncate(size), d.file.Chmod(0o444), d.file.Close()); err != nil {
		return "", nil, err
	}
	c := d.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	it := c.items[key]
	if it == nil {
		it = &item{key: key, path: d.file.Name(), bytes: max(d.bytes.Load(), block)}
		c.items[key], c.used, d.published = it, c.used+it.bytes-d.bytes.Load(), true
	}
	return it.path, c.pinLocked(it), nil
}

// offer is publish for a file that nobody is waiting for.
func (d *draft) offer(key Sum, size int64) {
	if _, release, err := d.publish(key, size); err == nil {
		release()
	}
}

// discard deletes the file unless it was published.
func (d *draft) discard() {
	if !d.published {
		d.file.Close()
		os.Remove(d.file.Name())
		d.cache.reserve(-d.bytes.Load(), true)
	}
}
