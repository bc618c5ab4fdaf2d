package imagestore

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Export writes an image as a tar of an OCI layout, under a tag. It writes
// nothing if a layer is missing, and keeps nothing on disk.
func (s Store) Export(ctx context.Context, image Image, tag string, to io.Writer) error {
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Layers: []v1.Descriptor{}}
	layers := map[v1.Hash]Layer{}
	for _, diffID := range image.Config.RootFS.DiffIDs {
		layer, err := s.Layer(ctx, diffID)
		if err != nil {
			return err
		}
		layers[diffID] = layer
		manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: types.OCIUncompressedLayer, Digest: diffID, Size: layer.Size()})
	}
	a := archive{Writer: tar.NewWriter(to)}
	a.add("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`))
	manifest.Config = a.addBlob(types.OCIConfigJSON, image.RawConfig)
	entry := a.addBlob(types.OCIManifestSchema1, a.encode(manifest))
	entry.Annotations = map[string]string{"org.opencontainers.image.ref.name": tag}
	a.add("index.json", a.encode(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{entry}}))
	for _, diffID := range image.Config.RootFS.DiffIDs {
		if layer, ok := layers[diffID]; ok { // An image may list a layer twice.
			a.addLayer(ctx, layer)
			delete(layers, diffID)
		}
	}
	if a.err != nil {
		return a.err
	}
	return a.Close()
}

// archive does nothing more after its first failure.
type archive struct {
	*tar.Writer
	err error
}

func blobName(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

func (a *archive) encode(value any) (data []byte) {
	if a.err == nil {
		data, a.err = json.Marshal(value)
	}
	return data
}

func (a *archive) add(name string, data []byte) {
	a.copy(name, int64(len(data)), bytes.NewReader(data))
}

func (a *archive) addBlob(kind types.MediaType, data []byte) v1.Descriptor {
	digest, size, _ := v1.SHA256(bytes.NewReader(data)) // Memory can always be read.
	a.add(blobName(digest), data)
	return v1.Descriptor{MediaType: kind, Digest: digest, Size: size}
}

func (a *archive) addLayer(ctx context.Context, layer Layer) {
	if a.err != nil {
		return
	}
	var content io.ReadCloser
	if content, a.err = layer.Open(ctx); a.err == nil {
		defer content.Close()
		a.copy(blobName(layer.DiffID), layer.Size(), content)
	}
}

func (a *archive) copy(name string, size int64, content io.Reader) {
	if a.err == nil {
		a.err = a.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size})
	}
	if a.err == nil {
		_, a.err = io.Copy(a.Writer, content)
	}
}
