package microvm

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// snapshotPrefix starts every snapshot's key in the store, and holds the version
// of their format. A snapshot is only ever read by the build that made it.
const snapshotPrefix = "snapshot-v1-"

// snapshot is a saved guest of one size, or the attempt to get one.
type snapshot struct {
	done chan struct{}
	// held is its folder, locked so that no other worker prunes it.
	held *os.File
	err  error
}

// snapshot returns the folder of the saved guest of that size. The first caller
// starts the work, which goes on for the next one if ctx ends.
func (t *tier) snapshot(ctx context.Context, size sandbox.Size) (string, error) {
	t.mu.Lock()
	s := t.snapshots[size]
	if s == nil {
		s = &snapshot{done: make(chan struct{})}
		t.snapshots[size] = s
		go t.fill(s, size)
	}
	t.mu.Unlock()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-s.done:
	}
	if s.err != nil {
		return "", fmt.Errorf("snapshot image %s: %w", t.Image.Name, s.err)
	}
	return s.held.Name(), nil
}

func (t *tier) fill(s *snapshot, size sandbox.Size) {
	defer close(s.done)
	if s.held, s.err = t.derive(size); s.err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.snapshots, size)
	}
}

func (s *snapshot) release() error {
	if <-s.done; s.err != nil {
		return nil
	}
	return s.held.Close()
}

func (t *tier) derive(size sandbox.Size) (*os.File, error) {
	build, err := buildID()
	if err != nil {
		return nil, err
	}
	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return nil, err
	}
	// A newer snapshot replaces an older one of the same series.
	series := snapshotPrefix + fingerprint(t.Isolation(), t.Image.Name, size)
	key := series + "-" + fingerprint(t.vmm.traits().version, hostCPU(), host.Release, host.Version,
		t.kernel.Release, t.Image.Digest, t.Runtime, build)
	for {
		dir, err := t.store.Derive(t.life, key, func(dir string) error { return t.save(t.life, size, dir) })
		if err != nil {
			return nil, err
		}
		held, err := hold(dir)
		if os.IsNotExist(err) {
			continue // another worker pruned it just now
		}
		if err == nil {
			prune(dir, series, t.Log)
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
