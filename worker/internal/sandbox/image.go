package sandbox

import (
	"context"

	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// Image is what a sandbox starts from. Drivers know one by its address.
type Image struct {
	// Stored is zero, and Layers empty, for the host's own interpreters.
	Stored vmimages.Image `json:"-"`
	// Cached is set for an image of the catalogue. A job waits for such a one to load, so
	// drivers try nothing out, and keep what they derive from it in its cache.
	Cached *vmimages.Cached `json:"-"`
	// Layers are the folders of its root, lowest first. Nobody may change them.
	Layers  []string
	Runtime languages.Runtime
	// Extra is what the host's interpreters need from outside /usr.
	Extra []Mount
	// WarmUpHost, if set, is WarmUp for the host's toolchains.
	WarmUpHost func(context.Context, language.Definition) string `json:"-"`
}

// WarmUp returns the folder of language.WarmRoot in which a language's warm-up would be, if it has one.
func (i *Image) WarmUp(ctx context.Context, d language.Definition) string {
	if i.WarmUpHost != nil && d.WarmName() != "" {
		return i.WarmUpHost(ctx, d)
	}
	return d.WarmName()
}

// Mount shows a host's file or folder, read-only, at Target.
type Mount struct{ Source, Target string }

// OpenImage unpacks an installed image.
func OpenImage(ctx context.Context, name string) (*Image, error) {
	store, err := vmimages.OpenStore()
	if err != nil {
		return nil, err
	}
	stored, err := store.Get(name)
	if err != nil {
		return nil, err
	}
	layers, err := store.Layers(ctx, stored)
	return &Image{Stored: stored, Layers: layers, Runtime: runtimeOf(stored.Manifest)}, err
}

// CachedImage returns an image of the catalogue, which is cold unless an operator has vouched for it.
func CachedImage(cached *vmimages.Cached, trusted bool) *Image {
	image := &Image{Stored: cached.Image, Cached: cached, Layers: cached.Layers, Runtime: runtimeOf(cached.Manifest)}
	image.Runtime.Cold = !trusted
	return image
}

func runtimeOf(m vmimages.Manifest) languages.Runtime {
	return languages.Runtime{Languages: m.Languages, Preload: m.Preload, Env: m.Env, WorkDir: m.WorkDir}
}
