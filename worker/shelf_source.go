//go:build linux

package worker

import (
	"fmt"
	"io"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/vmimages"
)

const (
	// DefaultImageCacheMB is the default of Options.ImageCacheMB.
	DefaultImageCacheMB = 20 << 10
	// keptFree is what no fetch takes of the disk, unless that is over a quarter of it. With less free, sandboxes are ended.
	keptFree = 1 << 30
)

// imageSource is where all of a worker's tiers get the catalogue's images.
type imageSource struct {
	dir   string
	cache *vmimages.Cache
	limit int64
	// store is set once the worker has connected. It caches nothing, since a chunk is needed only until it is unpacked.
	store *snapshot.Store
	// arriving counts the bytes of the layers that are being unpacked.
	arriving atomic.Int64
}

// open holds the cache to half of what the disk has free, since only its limit makes it give room back.
func (s *imageSource) open(o Options) (err error) {
	if s.cache, err = vmimages.NewCache(s.dir, s.limit); err != nil {
		return err
	}
	room, err := s.room()
	if err != nil || s.limit <= room/2 {
		return err
	}
	if s.limit = max(room/2, 0); !o.Throwaway {
		o.Log.Info("the cache of images is held to half of the free disk", "mib", s.limit>>20)
	}
	s.cache, err = vmimages.NewCache(s.dir, s.limit)
	return err
}

func (s *imageSource) room() (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(s.dir, &disk)
	return int64(disk.Bavail)*disk.Frsize - min(int64(disk.Blocks)*disk.Frsize/4, keptFree), err
}

// reserve finds room for a layer that is about to be unpacked, until it is closed.
func (s *imageSource) reserve(size int64, open func() (io.ReadCloser, error)) (layer io.ReadCloser, err error) {
	room, err := s.room()
	if needed := s.arriving.Add(size); err == nil && needed > room {
		err = fmt.Errorf("it takes %d MiB, and the worker's disk has room for %d", size>>20, max(room-needed+size, 0)>>20)
	}
	if err == nil {
		layer, err = open()
	}
	if err != nil {
		s.arriving.Add(-size)
		return nil, err
	}
	return reserved{layer, func() { s.arriving.Add(-size) }}, nil
}

type reserved struct {
	io.ReadCloser
	release func()
}

func (r reserved) Close() error {
	r.release()
	return r.ReadCloser.Close()
}
