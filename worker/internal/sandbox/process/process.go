// Package process is the lightest tier: namespaces of its own for each sandbox,
// on the host's kernel.
package process

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/namespaces"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

type driver struct{ *namespaces.Host }

var _ sandbox.Checkpointer = driver{}

// Open starts the driver, and logs each protection that the host withholds.
func Open(_ context.Context, config sandbox.Config) (sandbox.Driver, error) {
	d, err := open(config)
	if err != nil {
		return nil, err
	}
	for _, warning := range d.Warnings() {
		config.Log.Warn(warning)
	}
	if d.Disks.InMemory() {
		config.Log.Info("the data folder is in memory, and so are sandboxes' disks", "dir", config.Dir)
	}
	return d, nil
}

func open(config sandbox.Config) (driver, error) {
	disks, err := disk.OpenFolder(filepath.Join(config.Dir, "disks"))
	if err != nil {
		return driver{}, err
	}
	platforms, err := platform.Open(filepath.Join(config.Dir, "platform"))
	if err != nil {
		return driver{}, errors.Join(err, disks.Close())
	}
	return driver{namespaces.Open(namespaces.Config{
		Name: rand.Text()[:12], Disks: disks, Platforms: platforms, FetchAhead: true, Log: config.Log, Fault: config.Fault,
	})}, nil
}

func (d driver) Isolation() string { return "namespaces" }

func (d driver) Size(spec sandbox.Spec, limits schema.Limits) sandbox.Size {
	return namespaces.Size(spec, limits)
}

func (d driver) CreateFrom(ctx context.Context, spec sandbox.Spec, layer io.Reader) (sandbox.Sandbox, error) {
	return d.Host.CreateFrom(ctx, spec, layer)
}

func (d driver) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	return d.Host.Create(ctx, spec)
}
