package vmimages

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Content returns what publishing an installed image takes: its OCI configuration,
// the digests of its layers, lowest first, and a way to read each as an uncompressed tar.
func (s *Store) Content(image Image) (rawConfig []byte, diffIDs []v1.Hash, open func(diffID v1.Hash) (io.ReadCloser, error), err error) {
	if rawConfig, err = s.rawConfig(image.ID); err != nil {
		return nil, nil, nil, fmt.Errorf("image %q: %w", image.Name, err)
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(rawConfig))
	if err != nil {
		return nil, nil, nil, fmt.Errorf("image %q: its configuration is damaged; install it again: %w", image.Name, err)
	}
	layout, layers := s.Layout(image), config.RootFS.DiffIDs
	for i, diffID := range layers {
		if _, err := os.Stat(blobPath(layout, diffID)); err != nil {
			return nil, nil, nil, fmt.Errorf("image %q: layer %d is gone; install it again: %w", image.Name, i+1, err)
		}
	}
	return rawConfig, slices.Clone(layers), func(diffID v1.Hash) (io.ReadCloser, error) {
		if !slices.Contains(layers, diffID) {
			return nil, fmt.Errorf("image %q has no layer %s", image.Name, diffID)
		}
		return os.Open(blobPath(layout, diffID))
	}, nil
}
