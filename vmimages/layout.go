package vmimages

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	continuity "github.com/containerd/continuity/fs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// content is an OCI image on its way into the store.
type content struct {
	config []byte
	// open returns the uncompressed tar of a layer, counted from the lowest.
	open func(layer int) (io.ReadCloser, error)
}

func (c content) id() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(c.config)) }

// tarContent describes the image whose layers are the tar files at paths, lowest
// first. The leading ones have the known digests, and the rest are hashed.
func tarContent(paths []string, known []v1.Hash, settings v1.Config) (content, error) {
	diffIDs := slices.Clone(known)
	for _, path := range paths[len(known):] {
		diffID, err := hashFile(path)
		if err != nil {
			return content{}, err
		}
		diffIDs = append(diffIDs, diffID)
	}
	config, err := json.Marshal(v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH,
		RootFS: v1.RootFS{Type: "layers", DiffIDs: diffIDs},
		Config: settings,
	})
	return content{config, func(i int) (io.ReadCloser, error) { return os.Open(paths[i]) }}, err
}

func hashFile(path string) (v1.Hash, error) {
	file, err := os.Open(path)
	if err != nil {
		return v1.Hash{}, err
	}
	defer file.Close()
	digest, _, err := v1.SHA256(file)
	return digest, err
}

// Layout returns the folder that holds the image as an OCI layout, which other
// tools can push to a registry and Import can read. Nobody may change it.
func (s *Store) Layout(image Image) string { return s.derived(layoutKey(image.ID)) }

func layoutKey(id string) string { return "oci-" + id }

func blobKey(diffID v1.Hash) string { return "blob-" + diffID.String() }

// keep stores c as an OCI layout. Layers are kept uncompressed, so an image is
// stored once whichever way it arrived, and layouts share them by hard links.
func (s *Store) keep(ctx context.Context, c content, config *v1.ConfigFile) error {
	_, err := s.Derive(ctx, layoutKey(c.id()), func(dir string) error {
		manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1}
		for i, diffID := range config.RootFS.DiffIDs {
			shared, err := s.Derive(ctx, blobKey(diffID), func(dir string) error {
				return s.keepLayer(ctx, dir, c, config.RootFS.DiffIDs, i)
			})
			if err != nil {
				return err
			}
			size, err := linkBlob(blobPath(shared, diffID), blobPath(dir, diffID))
			if err != nil {
				return err
			}
			manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: types.OCIUncompressedLayer, Digest: diffID, Size: size})
		}
		return writeIndex(dir, manifest, c.config)
	})
	return err
}

func (s *Store) keepLayer(ctx context.Context, dir string, c content, diffIDs []v1.Hash, i int) error {
	layer, err := c.open(i)
	if err != nil {
		return fmt.Errorf("layer %d: %w", i+1, err)
	}
	defer layer.Close()
	watched, done := s.watch(ctx, layer, -1, fmt.Sprintf("Storing layer %d of %d", i+1, len(diffIDs)))
	defer done()
	blob, err := writeBlob(dir, types.OCIUncompressedLayer, watched)
	if err != nil {
		return fmt.Errorf("layer %d: %w", i+1, err)
	}
	if blob.Digest != diffIDs[i] {
		return fmt.Errorf("layer %d is damaged: it hashes to %s and the image says %s", i+1, blob.Digest, diffIDs[i])
	}
	return nil
}

// linkBlob gives a blob a second name, or a copy where it can have no more names.
func linkBlob(source, target string) (size int64, err error) {
	info, err := os.Stat(source)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o755)); err != nil {
		return 0, err
	}
	if exists(target) || os.Link(source, target) == nil { // an image may list a layer twice
		return info.Size(), nil
	}
	return info.Size(), continuity.CopyFile(target, source)
}

func writeIndex(dir string, manifest v1.Manifest, config []byte) (err error) {
	if manifest.Config, err = writeBlob(dir, types.OCIConfigJSON, bytes.NewReader(config)); err != nil {
		return err
	}
	data, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	entry, err := writeBlob(dir, types.OCIManifestSchema1, bytes.NewReader(data))
	if err != nil {
		return err
	}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{entry}})
	return errors.Join(err,
		os.WriteFile(filepath.Join(dir, "index.json"), index, 0o644),
		os.WriteFile(filepath.Join(dir, "oci-layout"), []byte(`{"imageLayoutVersion":"1.0.0"}`), 0o644))
}

func writeBlob(dir string, kind types.MediaType, r io.Reader) (v1.Descriptor, error) {
	if err := os.MkdirAll(filepath.Join(dir, "blobs", "sha256"), 0o755); err != nil {
		return v1.Descriptor{}, err
	}
	file, err := os.Create(filepath.Join(dir, "blob"))
	if err != nil {
		return v1.Descriptor{}, err
	}
	digest, size, err := v1.SHA256(io.TeeReader(r, file))
	if err := errors.Join(err, file.Close()); err != nil {
		return v1.Descriptor{}, err
	}
	return v1.Descriptor{MediaType: kind, Digest: digest, Size: size}, os.Rename(file.Name(), blobPath(dir, digest))
}

func blobPath(layout string, digest v1.Hash) string {
	return filepath.Join(layout, "blobs", digest.Algorithm, digest.Hex)
}

// config reads the OCI configuration of a stored image.
func (s *Store) config(id string) (*v1.ConfigFile, error) {
	data, err := s.rawConfig(id)
	if err != nil {
		return nil, err
	}
	return v1.ParseConfigFile(bytes.NewReader(data))
}

func (s *Store) rawConfig(id string) ([]byte, error) {
	digest, err := v1.NewHash(id)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(blobPath(s.derived(layoutKey(id)), digest))
	if err != nil {
		return nil, fmt.Errorf("the image's layers are gone; install it again: %w", err)
	}
	return data, nil
}
