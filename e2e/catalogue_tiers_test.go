//go:build linux

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
)

// kernelOnly returns an image store that has the guests' kernel, to spare a download, and no image.
func kernelOnly(t *testing.T) string {
	store, err := vmimages.OpenStore()
	check(t, err)
	_, err = guestos.OpenKernel(t.Context(), store)
	hosttest.Need(t, err)
	kernels, err := filepath.Glob(filepath.Join(store.Dir(), "derived", "kernel-*"))
	check(t, err)
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "derived"), 0o755))
	check(t, launch.Run(exec.Command("cp", append(append([]string{"-a"}, kernels...), filepath.Join(dir, "derived"))...)))
	return dir
}

// builtElsewhere builds on the process tier, from a worker's own base, and runs the image on
// a worker that joins afterwards. Then it replaces the image while that worker is busy.
func builtElsewhere(t *testing.T, c *client.Client, bus string, tier schema.Tier, versions int, join func()) {
	store, err := vmimages.OpenStore()
	check(t, err)
	_, err = store.Get("base")
	hosttest.Need(t, err)
	if os.Geteuid() != 0 {
		t.Skip("a build needs a worker that is root")
	}
	build := func(word string) schema.Image {
		image, err := c.CreateImage(t.Context(), schema.ImageRequest{
			Name: "app", Tier: schema.TierProcess, Dockerfile: "FROM base\nWORKDIR /app\nRUN printf " + word + " >/word",
		})
		check(t, err)
		return image
	}
	builder := fleettest.Worker(t, bus, "--image", "base", "--name", "builder")
	awaitTier(t, c, schema.TierProcess)
	built := build("first")
	if tier == schema.TierProcess {
		check(t, failure(c.CreateImage(t.Context(), schema.ImageRequest{Name: "base", Image: "base"})))
		builder.Stop()
	}
	join()
	req := schema.Request{Tier: tier, Image: "app", Code: "print(open('/word').read(), end='')", Limits: schema.Limits{TimeoutMS: 600_000}}
	if result := expectWord(t, c.Run, req, "first"); result.Worker != "joined" || result.ImageDigest != built.Digest {
		t.Errorf("got %+v", result)
	} else {
		t.Log("it ran behind", result.Isolation)
	}
	s := open(t, c, schema.SessionRequest{Tier: tier, Image: "app", Limits: req.Limits})
	cell(t, s, "import os; assert os.getcwd() == '/app'; os.chdir('/tmp')")
	mark(t, s, "kept")
	pause(t, s)
	cell(t, s, "import os; os.chdir('/tmp')")
	expectMark(t, s, "kept")
	check(t, s.Delete(t.Context()))
	replaceUnderLoad(t, c, req, versions, 2, build)
}

func TestAnImageIsCopiedToTheTierThatRunsIt(t *testing.T) {
	t.Parallel()
	hosttest.Need(t, failure(exec.LookPath("containerd")))
	bus := fleettest.NATS(t)
	c := connect(t, fleettest.Dispatcher(t, bus, "--default-tier", "process").URL)
	emptyWorker(t, bus)
	pushWord(t, c, "base", "pushed")
	emptyWorker(t, bus, "--tiers", "container")
	eventually(t, "the default image is warm unasked", func() bool {
		fleet, err := c.Fleet(t.Context())
		return err == nil && len(fleet.Tiers) == 2 && fleet.Tiers[1].Warm > 0
	})
	req := readWord("")
	req.Tier = schema.TierContainer
	expectWord(t, c.Run, req, "pushed")

	pushWord(t, c, "app", "old")
	req.Snapshot = snapshot(t, open(t, c, schema.SessionRequest{Image: "app"})).ID
	check(t, c.DeleteImage(t.Context(), "app"))
	if result := expectWord(t, c.Run, req, "old"); result.Tier != schema.TierContainer || result.ImageChanged {
		t.Errorf("got %+v", result)
	}
}

func TestAnEmptyWorkerRunsAnImageBuiltElsewhere(t *testing.T) {
	hosttest.Long(t)
	for _, tier := range schema.Tiers() {
		t.Run(string(tier), func(t *testing.T) {
			t.Parallel()
			store, versions := t.TempDir(), 3
			switch tier {
			case schema.TierMicroVM:
				store, versions = kernelOnly(t), 2
			case schema.TierContainer:
				hosttest.Need(t, failure(exec.LookPath("containerd")))
			}
			bus := fleettest.NATS(t)
			c := connect(t, fleettest.Dispatcher(t, bus).URL)
			builtElsewhere(t, c, bus, tier, versions, func() {
				logged(t, fleettest.Start(t, []string{vmimages.StoreEnv + "=" + store},
					"worker", "--nats", bus, "--name", "joined", "--tiers", string(tier), "--vmm", "qemu"), "taking jobs")
				awaitTier(t, c, tier)
			})
		})
	}
}

// The emulated KVM host is too slow a member for a fleet outside it, so it has its own. That gets
// a small image, which another fleet has built and exported.
func TestAnEmptyFirecrackerWorkerRunsAnImageBuiltElsewhere(t *testing.T) {
	hosttest.Long(t)
	if _, err := exec.LookPath("firecracker"); err != nil {
		t.Skip("firecracker is not on PATH")
	}
	home, err := vmimages.OpenStore()
	check(t, err)
	base, err := home.Get("base")
	hosttest.Need(t, err)
	// That host boots from an image, which under this name no worker takes for its own.
	env, kvmhost := append(os.Environ(), vmimages.StoreEnv+"="+kernelOnly(t)), filepath.Join(t.TempDir(), "kvmhost")
	install := exec.Command(fleettest.Binary(t), "image", "import", "--name", "unused", home.Layout(base))
	install.Env = env
	check(t, errors.Join(launch.Run(install), launch.Run(exec.Command("go", "build", "-o", kvmhost, "../vmimages/internal/kvmhost"))))
	ports, err := launch.FreePorts(1)
	check(t, err)
	api := fmt.Sprint("127.0.0.1:", ports[0])
	launcher, err := launch.New("sf", launch.Programs{})
	check(t, err)
	host := exec.Command(kvmhost, "-image", "unused", "-forward", api, fleettest.Binary(t),
		"dev", "--tiers", "microvm", "--vmm", "firecracker", "--listen", api)
	host.Env = env
	running, err := launcher.Start("kvmhost", host)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(running.Log())
		}
		running.Kill()
		check(t, launcher.Close(false))
	})
	c := connect(t, "http://"+api)
	check(t, launch.Await(t.Context(), "the emulated host's worker", 10*time.Minute, func(ctx context.Context) error {
		fleet, err := c.Fleet(ctx)
		return cmp.Or(running.Err(), err, launch.CheckWorkers(fleet, 1))
	}))

	outside := connect(t, fleettest.Dev(t).URL)
	pushWord(t, outside, "busybox", "")
	carry := func(word string) schema.Image {
		built, err := outside.CreateImage(t.Context(), schema.ImageRequest{
			Name: "app", Dockerfile: `FROM busybox` + "\n" + `RUN ["/bin/busybox", "sh", "-c", "printf ` + word + ` >/word"]`,
		})
		check(t, err)
		archive, err := os.Create(filepath.Join(t.TempDir(), "app.tar"))
		check(t, err)
		check(t, errors.Join(outside.ExportImage(t.Context(), "app", archive), archive.Close()))
		for _, args := range [][]string{{"import", archive.Name()}, {"push", "app"}} {
			cli := exec.Command(fleettest.Binary(t), append([]string{"image"}, args...)...)
			cli.Env = append(env, "SANDFLEET_URL=http://"+api)
			check(t, launch.Run(cli))
		}
		return built
	}
	req := readWord("app")
	req.Limits.TimeoutMS = 600_000
	built := carry("first")
	if result := expectWord(t, c.Run, req, "first"); result.Isolation != "firecracker" || result.ImageDigest != built.Digest {
		t.Errorf("got %+v", result)
	}
	replaceUnderLoad(t, c, req, 2, 1, carry)
}

func awaitTier(t *testing.T, c *client.Client, tier schema.Tier) {
	eventually(t, fmt.Sprintf("the %s tier is served", tier), func() bool {
		return is(failure(c.Layer(t.Context(), tier, fmt.Sprintf("sha256:%064d", 0))), schema.CodeNotFound)
	})
}
