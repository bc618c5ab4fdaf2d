package tiers

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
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
warm = "tabulate" in sys.modules
import tabulate
print(warm, tabulate.__version__)
print(tabulate.tabulate([[6, 7]], "ab", os.environ["STYLE"]))`}
	const want = "True 0.9.0\n|   a |   b |\n|-----|-----|\n|   6 |   7 |\n"

	options := Options{VMM: "qemu"}
	for _, tier := range schema.Tiers() {
		t.Run(string(tier), func(t *testing.T) {
			if tier == schema.TierMicroVM {
				lendKernel(t, home, store)
			}
			if probe := Probe(t.Context(), options, tier); !probe.Usable {
				hosttest.Need(t, errors.New(probe.Reason))
			}
			opened, err := Open(t.Context(), options, tier, "tables", t.TempDir(), hclog.NewNullLogger())
			succeed(t, err)
			e := engine.New(opened, 1, hclog.NewNullLogger())
			defer func() { succeed(t, e.Close()) }()
			result, err := e.Run(t.Context(), engine.Job{Request: request})
			succeed(t, err)
			if result.Status != schema.StatusOK || result.Stdout != want {
				t.Errorf("got %s, %q, %q", result.Status, result.Stdout, result.Stderr)
			}
		})
	}
}
