package sandbox

import (
	"context"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

// NewConfig makes dir and unpacks an installed image, unless image is empty.
func NewConfig(ctx context.Context, image, dir string, log hclog.Logger) (Config, error) {
	config := Config{Dir: dir, Log: log}
	if err := os.MkdirAll(dir, 0o700); err != nil || image == "" {
		return config, err
	}
	store, err := vmimages.OpenStore()
	if err != nil {
		return config, err
	}
	if config.Image, err = store.Get(image); err != nil {
		return config, err
	}
	manifest := config.Image.Manifest
	config.Runtime = guest.Runtime{Languages: manifest.Languages, Preload: manifest.Preload, Env: manifest.Env}
	config.Root, err = store.Root(ctx, config.Image)
	return config, err
}
