// Package registry imports images from OCI registries into an imagestore.Store, with nothing kept on disk.
package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/schema"
)

// parallelLayers is how many layers of one image are fetched at once.
const parallelLayers = 3

// Reference names an image in a registry.
type Reference struct{ name.Reference }

// Parse reads a reference as Docker does, so that a bare name is Docker Hub's.
func Parse(text string) (Reference, error) {
	ref, err := name.ParseReference(text)
	if err != nil {
		return Reference{}, invalid("%.200q is no registry reference, such as python:3.12-slim or ghcr.io/org/image:tag", text)
	}
	return Reference{ref}, nil
}

// Host returns the registry as a policy lists it.
func (r Reference) Host() string {
	if host := r.Context().RegistryStr(); host != name.DefaultRegistry {
		return host
	}
	return "docker.io"
}

// In reports whether the registry is among some hosts.
func (r Reference) In(hosts []string) bool {
	return slices.Contains(hosts, r.Host()) || slices.Contains(hosts, r.Context().RegistryStr())
}

// Puller imports images.
type Puller struct {
	Store        imagestore.Store
	Architecture string
	// Credentials has it use those in this process's Docker configuration.
	Credentials bool
	// Log gets lines of progress, from several goroutines.
	Log func(line string)
}

func invalid(format string, args ...any) error {
	return schema.Errorf(schema.CodeInvalidRequest, format, args...)
}

// Pull stores an image, and fetches only the layers that the store lacks. Preload is as for PutImage.
func (p Puller) Pull(ctx context.Context, ref Reference, preload []string) (imagestore.Image, error) {
	p.Log("Pulling " + ref.Name())
	group, pulling := errgroup.WithContext(ctx)
	options := []remote.Option{remote.WithContext(pulling), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: p.Architecture})}
	if p.Credentials {
		options = append(options, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	var raw []byte
	group.SetLimit(1 + parallelLayers)
	group.Go(func() error {
		found, err := p.find(ref, options)
		if err != nil {
			return explain(ref, err)
		}
		raw = found.rawConfig
		for i, diffID := range found.diffIDs {
			if slices.Index(found.diffIDs, diffID) == i {
				group.Go(func() error { return p.pullLayer(pulling, found, i) })
			}
		}
		return nil
	})
	if err := group.Wait(); ctx.Err() != nil {
		return imagestore.Image{}, context.Cause(ctx)
	} else if err != nil {
		return imagestore.Image{}, err
	}
	return p.Store.PutImage(ctx, raw, preload)
}

// source is an image that the fleet could run, whose layers are still in its registry.
type source struct {
	ref       Reference
	image     v1.Image
	rawConfig []byte
	blobs     []v1.Descriptor
	diffIDs   []v1.Hash
	// unpacked counts the bytes that its layers have given so far.
	unpacked atomic.Int64
}

func (p Puller) find(ref Reference, options []remote.Option) (*source, error) {
	image, err := remote.Image(ref.Reference, options...)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err == nil {
		err = checkManifest(manifest)
	}
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	switch {
	case err != nil:
		return nil, err
	case config.OS != "linux" || config.Architecture != p.Architecture:
		return nil, fmt.Errorf("it is for %.40s/%.40s, and this fleet runs linux/%s", config.OS, config.Architecture, p.Architecture)
	case len(config.RootFS.DiffIDs) != len(manifest.Layers):
		return nil, errors.New("its manifest and its configuration list different layers")
	}
	raw, err := image.RawConfigFile()
	return &source{ref: ref, image: image, rawConfig: raw, blobs: manifest.Layers, diffIDs: config.RootFS.DiffIDs}, err
}

func checkManifest(m *v1.Manifest) error {
	switch {
	case m.Config.Size < 0 || m.Config.Size > imagestore.MaxConfigBytes:
		return fmt.Errorf("its configuration has %d bytes, and may have %d", m.Config.Size, imagestore.MaxConfigBytes)
	case len(m.Layers) > imagestore.MaxLayers:
		return fmt.Errorf("it has %d layers, and may have %d", len(m.Layers), imagestore.MaxLayers)
	}
	room := int64(filetree.MaxBytes)
	for i, layer := range m.Layers {
		if len(layer.URLs) > 0 || !layer.MediaType.IsDistributable() {
			return fmt.Errorf("its layer %d is a foreign one, which lies outside the registry", i+1)
		}
		if layer.Size < 0 || layer.Size > room {
			return errTooLarge
		}
		room -= layer.Size
	}
	return nil
}

var errTooLarge = fmt.Errorf("its layers may hold %d GiB", filetree.MaxBytes>>30)
