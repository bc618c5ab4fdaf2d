//go:build linux

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

// A fleet whose worker was started with an image moves to the catalogue, one part at a time,
// while every dispatcher that is up takes jobs on that image.
func TestRollingFromTheEarlierReleaseToTheCatalogue(t *testing.T) {
	earlier, bus := fleettest.Earlier(t), fleettest.NATS(t)
	store, err := vmimages.OpenStore()
	check(t, err)
	base, err := store.Get("base")
	check(t, err)
	t.Setenv(vmimages.StoreEnv, filepath.Join(t.TempDir(), "images"))
	earlier.Run(t, "image", "import", "--name", "app", store.Layout(base))
	check(t, os.Chmod(filepath.Dir(os.Getenv(vmimages.StoreEnv)), 0o755))

	req := schema.Request{Image: "app", Code: "print(6 * 7)"}
	var done atomic.Int64
	load := func(c *client.Client) (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			for ; ctx.Err() == nil; done.Add(1) {
				if result, err := c.Run(context.WithoutCancel(ctx), req); err != nil || result.Stdout != "42\n" || result.Attempt != 1 {
					t.Errorf("a job gave %+v and %v", result, err)
					return
				}
			}
		})
		stop = func() { cancel(); running.Wait() }
		t.Cleanup(stop)
		return stop
	}
	goOn := func() {
		from := done.Load()
		eventually(t, "jobs go on", func() bool { return done.Load() > from+10 })
	}
	oldDispatcher, oldWorker := earlier.Dispatcher(t, bus), earlier.Worker(t, bus, "--image", "app")
	old := connect(t, oldDispatcher.URL)
	expectWord(t, old.Run, req, "42\n")
	stopOld := load(old)
	url := fleettest.Dispatcher(t, bus).URL
	c := connect(t, url)
	stopNew := load(c)
	goOn()
	askedToUpgrade(t, failure(fleettest.PushLayers(t, c, schema.ImageRequest{Name: "early"}, fleettest.BusyboxLayer(t))))

	emptyWorker(t, bus, "--name", "upgraded")
	goOn()
	logged(t, fleettest.Start(t, []string{"SANDFLEET_URL=" + url}, "image", "push", "app"), "app sha256:")
	if result := expectWord(t, c.Run, req, "42\n"); result.Worker != "upgraded" || result.ImageDigest == "" {
		t.Errorf("after the push, got %+v", result)
	}
	goOn()

	// What the earlier dispatcher queues from now on is on a lane that no worker pulls from.
	oldWorker.Stop()
	var queued []string
	for range 20 {
		queued = append(queued, submit(t, old, req))
	}
	for _, id := range queued {
		if result := expect(t, c, id, schema.StatusOK); result.Worker != "upgraded" || result.Attempt != 1 {
			t.Errorf("a job that was moved gave %+v", result)
		}
		expect(t, old, id, schema.StatusOK)
	}
	stopOld()
	oldDispatcher.Stop()
	goOn()
	stopNew()
	js := openJetStream(t, bus)
	eventually(t, "only the catalogue's lane is left", func() bool {
		stream, err := js.Stream(t.Context(), "SANDFLEET_JOBS_process")
		return err == nil && stream.CachedInfo().State.Consumers == 1 && stream.CachedInfo().Config.MaxConsumers > 1000
	})
}
