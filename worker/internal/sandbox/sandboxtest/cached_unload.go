package sandboxtest

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func (h host) loadedTwice(t *testing.T, base layer) {
	task := taskLayer(t, "same")
	stays, _ := h.load(t, true, base, task)
	n := stays.open(t, schema.SessionRequest{})
	for _, trusted := range []bool{true, false} {
		goes, unload := h.load(t, trusted, base, task)
		for range 2 {
			check{stdout: "same\n"}.verify(t, goes.run(t, python(readTask)))
		}
		unload()
		check{stdout: "same\n"}.verify(t, stays.run(t, python(readTask)))
		check{stdout: "same\n"}.verify(t, n.run(t, python(readTask)))
	}
}

func (h host) manyImages(t *testing.T, base layer) {
	kept, err := h.cache.Get(t.Context(), remote(base))
	must(t, err)
	defer kept.Release()
	use := func(i int) {
		task := fmt.Sprint(i)
		r, unload := h.load(t, i%2 == 0, base, taskLayer(t, task))
		defer unload()
		for range 2 {
			check{stdout: task + "\n"}.verify(t, r.run(t, python(readTask)))
		}
		n := r.open(t, schema.SessionRequest{})
		defer n.Close()
		check{stdout: task + "\n"}.verify(t, n.run(t, python(readTask)))
	}
	used, count := h.cache.Used(), 40
	if testing.Short() || h.Slow > 1 {
		count = 2
	}
	use(0) // the first may also make what all later ones share
	before := h.census(t, base)
	for i := range count {
		use(1 + i)
	}
	equal(t, "the cache's bytes", h.cache.Used(), used)
	eventually(t, func() string {
		for kind, now := range h.census(t, base) {
			if now > before[kind] {
				return fmt.Sprintf("%d %s became %d", before[kind], kind, now)
			}
		}
		return ""
	})
}

// census counts what the worker holds. Its sandbox takes any that the driver has started ahead, which would come and go.
func (h host) census(t *testing.T, base layer) map[string]int {
	r, unload := h.load(t, false, base)
	defer unload()
	spec := sandbox.Spec{Image: r.image, Template: forkserver.Plain, Cold: true}
	spec.Size = r.driver.Size(spec, schema.DefaultLimits())
	made, err := r.driver.Create(t.Context(), spec)
	must(t, err)
	defer func() { must(t, made.Destroy()) }()
	held := takeInventory(t, h.dir)
	slices.Sort(held.cgroups)
	return map[string]int{
		"goroutines": runtime.NumGoroutine(), "processes, mounts and descriptors": len(held.held),
		"folders": len(held.folders), "cgroups": len(slices.Compact(held.cgroups)),
	}
}
