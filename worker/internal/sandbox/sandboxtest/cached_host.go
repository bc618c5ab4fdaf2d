package sandboxtest

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// host is a worker that has no image until it fetches one.
type host struct {
	rig
	dir        string
	cache      *vmimages.Cache
	complaints *complaints
}

// complaints fails a test whose driver gets over a fault by taking a slower way.
type complaints struct {
	testing.TB
	expected atomic.Bool
}

func (c *complaints) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(" error=")) && !c.expected.Load() {
		c.Fail()
	}
	return c.Output().Write(line)
}

func newHost(t testing.TB, s Subject, cacheBytes int64) host {
	dir, err := os.MkdirTemp("", "tier")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	h := host{rig: rig{Subject: s}, dir: dir, complaints: &complaints{TB: t}}
	h.log = hclog.New(&hclog.LoggerOptions{Output: h.complaints, Level: hclog.Warn})
	h.cache, err = vmimages.NewCache(filepath.Join(t.TempDir(), "cache"), cacheBytes)
	must(t, err)
	t.Cleanup(h.cache.Settle)
	h.driver, err = s.Open(t.Context(), sandbox.Config{Dir: dir, Log: h.log})
	must(t, err)
	t.Cleanup(func() { must(t, h.driver.Close()) })
	h.Slow = max(h.Slow, 1)
	return h
}

// load does what a worker does for an image of the catalogue. The test's end unloads it too.
func (h host) load(t testing.TB, trusted bool, layers ...layer) (r rig, unload func()) {
	cached, err := h.cache.Get(t.Context(), remote(layers...))
	must(t, err)
	r = h.rig
	r.image = sandbox.CachedImage(cached, trusted)
	r.engine = engine.New(r.driver, r.image, 1, r.log)
	unload = sync.OnceFunc(func() {
		r.engine.Close()
		must(t, r.driver.Unload(r.image))
		cached.Release()
	})
	t.Cleanup(unload)
	must(t, r.driver.Load(t.Context(), r.image))
	return r, unload
}
