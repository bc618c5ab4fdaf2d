package microvm

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// snapshotPrefix starts every snapshot's key in the store, and holds the version
// of their format. A snapshot is only ever read by the build that made it.
const snapshotPrefix = "snapshot-v1-"

var errNoImage = errors.New("the microvm tier needs an image: run `sandfleet image build data`")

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

// drive is an image's read-only disk.
type drive struct {
	path string
	// layout is what a saved guest, which has some of the blocks cached, depends on.
	layout string
}

func (d *driver) drive(ctx context.Context, image *sandbox.Image) (found drive, err error) {
	if len(image.Layers) == 0 {
		return found, errNoImage
	}
	if found.path, err = guestos.Disk(ctx, d.store, image.Stored); err == nil {
		found.layout, err = guestos.Layout(ctx, d.store, image.Stored)
	}
	return found, err
}

// base is a saved guest of one class, or the attempt to get one.
type base struct {
	done  chan struct{}
	image drive
	// held is its folder, locked so that no other worker prunes it.
	held *os.File
	err  error
}

// snapshot returns the saved guest of a class. The first caller
// starts the work, which goes on for the next one if ctx ends.
func (d *driver) snapshot(ctx context.Context, c class) (*base, error) {
	if len(c.image.Layers) == 0 {
		return nil, errNoImage
	}
	d.mu.Lock()
	s := d.snapshots[c]
	if s == nil {
		s = &base{done: make(chan struct{})}
		d.snapshots[c] = s
		go d.fill(s, c)
	}
	d.mu.Unlock()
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

func (d *driver) fill(s *base, c class) {
	defer close(s.done)
	if s.image, s.err = d.drive(d.life, c.image); s.err == nil {
		s.held, s.err = d.derive(c, s.image)
	}
	if s.err != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.snapshots, c)
	}
}

func (s *base) release() error {
	if <-s.done; s.err != nil {
		return nil
	}
	return s.held.Close()
}

func (d *driver) derive(c class, image drive) (*os.File, error) {
	build, err := buildID()
	if err != nil {
		return nil, err
	}
	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return nil, err
	}
	// A newer snapshot replaces an older one of the same series.
	series := snapshotPrefix + fingerprint(d.Isolation(), c.image.Stored.Name, struct {
		MemoryMB int64
		CPUs     int
	}{c.size.MemoryMB, c.size.CPUs})
	key := series + "-" + fingerprint(d.vmm.traits().version, hostCPU(), host.Release, host.Version,
		d.kernel.Release, c.image.Stored.Digest, image.layout, c.image.Runtime, build)
	for {
		dir, err := d.store.Derive(d.life, key, func(dir string) error { return d.save(d.life, c, image.path, dir) })
		if err != nil {
			return nil, err
		}
		held, err := hold(dir)
		if os.IsNotExist(err) {
			continue // another worker pruned it just now
		}
		if err == nil {
			prune(dir, series, d.Log)
		}
		return held, err
	}
}

// buildID identifies the code that becomes the guest's init.
var buildID = sync.OnceValues(func() (string, error) {
	files, err := selfexe.Files()
	if err != nil {
		return "", err
	}
	ids := map[string][]byte{}
	for name, path := range files {
		if ids[name], err = identify(path); err != nil {
			return "", err
		}
	}
	return fingerprint(ids), nil
})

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
