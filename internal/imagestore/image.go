package imagestore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

// Limits of one image. Those of its files are filetree's.
const (
	MaxLayers      = 250
	MaxConfigBytes = 256 << 10
	MaxEnvBytes    = 16 << 10
)

// ErrInvalid is wrapped by the error for a configuration that no worker could run.
var ErrInvalid = errors.New("the image cannot be used")

// Image is a stored image, which has a digest and no name.
type Image struct {
	vmimages.Image
	// RawConfig is the OCI configuration as it came, and Config the same, parsed.
	RawConfig []byte
	Config    *v1.ConfigFile
	// room is what each layer unpacks to, if PutImage has worked that out.
	room []int64
}

// descriptionFormat is the version of the descriptions that this release writes.
const descriptionFormat = 1

// description is the state in the manifest of an image's own snapshot, which has no parts.
type description struct {
	Format   int               `json:"format"`
	Config   []byte            `json:"config"`
	Manifest vmimages.Manifest `json:"manifest"`
	Room     []int64           `json:"room,omitempty"`
}

func imageID(digest string) string { return "i-" + strings.TrimPrefix(digest, "sha256:") }

// PutImage stores an image whose layers are stored. Preload is as in vmimages.ImportOptions.
func (s Store) PutImage(ctx context.Context, rawConfig []byte, preload []string) (Image, error) {
	config, err := parseConfig(rawConfig)
	if err != nil {
		return Image{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	files, err := s.Files(ctx, config.RootFS.DiffIDs...)
	if err != nil {
		return Image{}, err
	}
	manifest, err := vmimages.Inspect(config, files, preload)
	if err != nil {
		return Image{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	image := Image{vmimages.Identify(rawConfig, manifest), rawConfig, config, files.Room()}
	return image, s.describe(ctx, image)
}

// NewImage returns an image whose manifest is known already, for Keep.
func NewImage(rawConfig []byte, manifest vmimages.Manifest) (Image, error) {
	config, err := parseConfig(rawConfig)
	if err != nil {
		return Image{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return Image{vmimages.Identify(rawConfig, manifest), rawConfig, config, nil}, nil
}

// Languages returns those that the image can run.
func (i Image) Languages() schema.LanguageSet {
	return schema.NewLanguageSet(slices.Collect(maps.Keys(i.Manifest.Languages))...)
}

// Room returns the bytes of disk to set aside for unpacking one of its layers.
func (i Image) Room(layer Layer) int64 {
	most := layer.Size()
	for n, room := range i.room {
		if i.Config.RootFS.DiffIDs[n] == layer.DiffID {
			most = max(most, min(room, filetree.MaxBytes))
		}
	}
	return most
}

func (s Store) describe(ctx context.Context, image Image) error {
	return s.describeAt(ctx, image, time.Now().UTC())
}

func (s Store) describeAt(ctx context.Context, image Image, at time.Time) error {
	state, err := json.Marshal(description{descriptionFormat, image.RawConfig, image.Manifest, image.room})
	if err != nil {
		return err
	}
	w := s.Snapshots.Begin(s.Scope)
	w.SetQuota(s.Quota)
	_, _, err = w.Commit(ctx, snapshot.Manifest{ID: imageID(image.Digest), State: state, CreatedAt: at})
	return err
}

func parseConfig(raw []byte) (*v1.ConfigFile, error) {
	if len(raw) > MaxConfigBytes {
		return nil, fmt.Errorf("its configuration has %d bytes, and may have %d", len(raw), MaxConfigBytes)
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(raw))
	if err != nil {
		return nil, fmt.Errorf("its configuration is not OCI's: %w", err)
	}
	switch env := strings.Join(config.Config.Env, " "); {
	case config.OS != "linux":
		return nil, fmt.Errorf("it is for %.40q, not for linux", config.OS)
	case len(config.RootFS.DiffIDs) > MaxLayers:
		return nil, fmt.Errorf("it has %d layers, and may have %d", len(config.RootFS.DiffIDs), MaxLayers)
	case len(env) > MaxEnvBytes || strings.Contains(env, "\x00"):
		return nil, fmt.Errorf("its variables may have %d bytes, and no NUL", MaxEnvBytes)
	}
	return config, nil
}

// Image finds one of the owner's images, or returns snapshot.ErrNotFound.
func (s Store) Image(ctx context.Context, digest string) (Image, error) {
	stored, err := s.Snapshots.Describe(ctx, s.Scope, imageID(digest))
	if err != nil {
		return Image{}, fmt.Errorf("image %s: %w", digest, err)
	}
	image, err := readDescription(stored)
	if err != nil {
		return Image{}, fmt.Errorf("image %s: %w", digest, err)
	}
	return image, nil
}

var errNotItsDigest = fmt.Errorf("%w: it does not match its digest", snapshot.ErrDamaged)

func readDescription(stored snapshot.Manifest) (Image, error) {
	var d description
	if !strings.HasPrefix(stored.ID, "i-") || json.Unmarshal(stored.State, &d) != nil && d.Format <= descriptionFormat {
		return Image{}, errNotItsDigest
	}
	if d.Format > descriptionFormat {
		return Image{}, snapshot.ErrNewer
	}
	image, err := NewImage(d.Config, d.Manifest)
	if err != nil || imageID(image.Digest) != stored.ID { // Any worker of the tier could have written it.
		return Image{}, errNotItsDigest
	}
	if len(d.Room) == len(image.Config.RootFS.DiffIDs) {
		image.room = d.Room
	}
	return image, nil
}

// Files returns what some layers unpack to, from their indexes alone.
func (s Store) Files(ctx context.Context, diffIDs ...v1.Hash) (*filetree.Tree, error) {
	var size int64
	layers := make([]filetree.Layer, len(diffIDs))
	for i, diffID := range diffIDs {
		layer, err := s.Layer(ctx, diffID)
		if err != nil {
			return nil, err
		}
		if layers[i], size = layer, size+layer.Size(); size > filetree.MaxBytes {
			return nil, fmt.Errorf("%w: its layers may hold %d GiB", ErrInvalid, filetree.MaxBytes>>30)
		}
	}
	return filetree.Merge(ctx, layers...)
}
