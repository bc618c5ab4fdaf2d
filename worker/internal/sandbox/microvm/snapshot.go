package microvm

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// snapshotPrefix starts every snapshot's key in the store, and holds the version
// of their format. A snapshot is only ever read by the build that made it.
const snapshotPrefix = "snapshot-v1-"

// class is what the VMs of one snapshot have in common.
type class struct {
	image *sandbox.Image
	size  sandbox.Size
}

// classOf leaves out the disk, which is attached after the restore.
func classOf(spec sandbox.Spec) class {
	spec.Size.DiskMB = 0
	return class{spec.Image, spec.Size}
}

// base is a saved guest of one class, or the attempt to get one.
type base struct {
	done  chan struct{}
	image drive
	// dir is its folder, which nothing deletes until release.
	dir     string
	release func()
	err     error
}

// snapshot returns the saved guest of a class. The first caller
// starts the work, which goes on for the next one if ctx ends.
func (d *driver) snapshot(ctx context.Context, c class) (*base, error) {
	i := d.image(c.image)
	i.mu.Lock()
	s := i.snapshots[c.size]
	if s == nil && i.life.Err() == nil {
		s = &base{done: make(chan struct{})}
		i.snapshots[c.size] = s
		i.work.Go(func() { d.fill(i, s, c) })
	}
	i.mu.Unlock()
	if s == nil {
		return nil, i.life.Err()
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.done:
	}
	if s.err != nil {
		return nil, fmt.Errorf("snapshot image %s: %w", c.image.Stored.Name, s.err)
	}
	return s, nil
}

func (d *driver) fill(i *image, s *base, c class) {
	defer close(s.done)
	if s.image, s.err = d.drive(i.life, c.image); s.err == nil {
		if s.dir, s.release, s.err = d.derive(i.life, c, s.image); s.err == nil {
			return
		}
		s.image.release()
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.snapshots, c.size)
}

func (d *driver) derive(ctx context.Context, c class, image drive) (dir string, release func(), err error) {
	save := func(dir string) error { return d.save(ctx, c, image.path, dir) }
	if cached := c.image.Cached; cached != nil {
		// A cache ends with its process, so the host and the build cannot change.
		return cached.Derive(ctx, snapshotPrefix+fingerprint(d.Isolation(), c.size, c.image.Runtime), save)
	}
	build, err := d.buildID()
	if err != nil {
		return "", nil, err
	}
	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return "", nil, err
	}
	// A newer snapshot replaces an older one of the same series.
	series := snapshotPrefix + fingerprint(d.Isolation(), c.image.Stored.Name, struct {
		MemoryMB int64
		CPUs     int
	}{c.size.MemoryMB, c.size.CPUs})
	key := series + "-" + fingerprint(d.vmm.traits().version, hostCPU(), host.Release, host.Version,
		d.kernel.Release, c.image.Stored.Digest, image.layout, c.image.Runtime, build)
	for {
		dir, err := d.store.Derive(ctx, key, save)
		if err != nil {
			return "", nil, err
		}
		held, err := hold(dir)
		if os.IsNotExist(err) {
			continue // another worker pruned it just now
		}
		if err != nil {
			return "", nil, err
		}
		prune(dir, series, d.Log)
		return dir, func() { held.Close() }, nil
	}
}

// identifyAll returns one name for the content of some programs and libraries.
func identifyAll(files map[string]string) (_ string, err error) {
	ids := map[string][]byte{}
	for name, path := range files {
		if ids[name], err = identify(path); err != nil {
			return "", err
		}
	}
	return fingerprint(ids), nil
}

// identify returns the hash that Go's linker left in a file, or else makes one.
func identify(path string) ([]byte, error) {
	object, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	// A build can replace the hash with a short word, such as "redacted".
	if note := object.Section(".note.go.buildid"); note != nil && note.Size > 64 {
		return note.Data()
	}
	content, err := os.ReadFile(path)
	sum := sha256.Sum256(content)
	return sum[:], err
}

// fingerprint hashes plain data into a short name.
func fingerprint(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // plain data always encodes
	return fmt.Sprintf("%x", hash.Sum(nil)[:10])
}
