package tiers

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// publish builds base with a package from PyPI, and pushes it to a registry on loopback.
func publish(t *testing.T, home *vmimages.Store) string {
	base, err := home.Get("base")
	hosttest.Need(t, err)
	hosttest.Need(t, exec.Command("unshare", "--map-root-user", "--mount", "true").Run())
	tag, err := name.NewTag(hosttest.Registry(t) + "/team/tables:1")
	succeed(t, err)

	builder := useNewStore(t)
	_, err = builder.Import(t.Context(), home.Layout(base), vmimages.ImportOptions{Name: "base"})
	succeed(t, err)
	built, err := builder.BuildRecipe(t.Context(), "built",
		vmimages.Recipe{From: "base", Pip: []string{"tabulate==0.9.0"}, Env: map[string]string{"STYLE": "github"}})
	succeed(t, err)
	index, err := layout.ImageIndexFromPath(builder.Layout(built))
	succeed(t, err)
	succeed(t, remote.WriteIndex(tag, index))
	return tag.String()
}

func useNewStore(t *testing.T) *vmimages.Store {
	t.Setenv(vmimages.StoreEnv, t.TempDir())
	store, err := vmimages.OpenStore()
	succeed(t, err)
	return store
}

// lendKernel saves a new store from downloading the guest kernel again.
func lendKernel(t *testing.T, from, to *vmimages.Store) {
	kernel, err := guestos.OpenKernel(t.Context(), from)
	succeed(t, err)
	dir := filepath.Dir(kernel.Path)
	_, err = to.Derive(t.Context(), filepath.Base(dir), func(tmp string) error { return os.CopyFS(tmp, os.DirFS(dir)) })
	succeed(t, err)
}

func TestOneImportedImageGivesTheSameResultOnEveryTier(t *testing.T) {
	home, err := vmimages.OpenStore()
	succeed(t, err)
	reference := publish(t, home)
	store := useNewStore(t)
	_, err = store.Import(t.Context(), reference, vmimages.ImportOptions{Preload: []string{"tabulate"}})
	succeed(t, err)

	request := schema.Request{Limits: schema.Limits{TimeoutMS: 600_000}, Code: `
import os, sys
warm = bool(sys.modules["_sandfleet.preloaded"].get("tabulate"))
import tabulate
print(warm, tabulate.__version__)
print(tabulate.tabulate([[6, 7]], "ab", os.environ["STYLE"]))`}
	const want = "True 0.9.0\n|   a |   b |\n|-----|-----|\n|   6 |   7 |\n"

	onEveryTier(t, home, store, "tables", func(t *testing.T, e *engine.Engine) {
		result, err := e.Run(t.Context(), engine.Job{Request: request})
		succeed(t, err)
		if result.Status != schema.StatusOK || result.Stdout != want {
			t.Errorf("got %s, %q, %q", result.Status, result.Stdout, result.Stderr)
		}
	})
}

func onEveryTier(t *testing.T, home, store *vmimages.Store, name string, test func(*testing.T, *engine.Engine)) {
	options := Options{VMM: "qemu"}
	for _, tier := range schema.Tiers() {
		t.Run(string(tier), func(t *testing.T) {
			if tier == schema.TierMicroVM {
				lendKernel(t, home, store)
			}
			if probe := Probe(t.Context(), options, tier); !probe.Usable {
				hosttest.Need(t, errors.New(probe.Reason))
			}
			driver, err := Open(t.Context(), options, tier, t.TempDir(), hclog.NewNullLogger())
			succeed(t, err)
			defer func() { succeed(t, driver.Close()) }()
			image, err := Load(t.Context(), options, driver, name, nil)
			succeed(t, err)
			e := engine.New(driver, image, 1, hclog.NewNullLogger())
			defer e.Close()
			test(t, e)
		})
	}
}

func TestAnImageNeedsNoPython(t *testing.T) {
	home, err := vmimages.OpenStore()
	succeed(t, err)
	// Debian's static build of the shell's tools.
	busybox, err := os.ReadFile("/bin/busybox")
	hosttest.Need(t, err)
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	succeed(t, archive.WriteHeader(&tar.Header{Name: "bin/sh", Mode: 0o755, Size: int64(len(busybox))}))
	_, err = archive.Write(busybox)
	succeed(t, errors.Join(err, archive.Close()))
	image, err := mutate.AppendLayers(empty.Image, static.NewLayer(files.Bytes(), types.OCIUncompressedLayer))
	succeed(t, err)
	config, err := image.ConfigFile()
	succeed(t, err)
	config.OS, config.Architecture = "linux", runtime.GOARCH
	image, err = mutate.ConfigFile(image, config)
	succeed(t, err)
	saved, err := layout.Write(t.TempDir(), empty.Index)
	succeed(t, errors.Join(err, saved.AppendImage(image)))
	store := useNewStore(t)
	_, err = store.Import(t.Context(), string(saved), vmimages.ImportOptions{Name: "tiny"})
	succeed(t, err)

	onEveryTier(t, home, store, "tiny", func(t *testing.T, e *engine.Engine) {
		const script = `read n; test -e mark && echo used; touch mark; touch /mark 2>/dev/null && echo wrote; echo $((2 * n)); test $n = 1 || sleep 9999`
		run := func(req schema.Request) schema.Result {
			req.Limits.TimeoutMS = 5000
			result, err := e.Run(t.Context(), engine.Job{Request: req, AllowRoot: true})
			succeed(t, err)
			return result
		}
		plain := run(schema.Request{Command: []string{"sh", "-c", script}, Cases: []schema.Case{{Stdin: "1\n"}, {Stdin: "2\n"}}})
		if got := fmt.Sprint(plain.Cases[0].Status, plain.Cases[0].Stdout, plain.Cases[1].Status, plain.Cases[1].Stdout); got != "ok2\ntimeout4\n" {
			t.Errorf("a plain job's cases gave %q", got)
		}
		if root := run(schema.Request{Command: []string{"sh", "-c", script}, Stdin: "1\n", User: schema.Root}); root.Stdout != "wrote\n2\n" {
			t.Errorf("root got %q, %q", root.Stdout, root.Stderr)
		}
		if code := run(schema.Request{Code: "1"}); code.Status != schema.StatusError || !strings.Contains(code.Reason, "python is not installed") {
			t.Errorf("Python code gave %s, %q", code.Status, code.Reason)
		}
	})
}
