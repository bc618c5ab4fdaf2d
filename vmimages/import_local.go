package vmimages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

const tagAnnotation = "org.opencontainers.image.ref.name"

// findInArchive reads a tar, compressed or not, in Docker's form or OCI's.
func (s *Store) findInArchive(ctx context.Context, source, tag, scratch string) (v1.Image, error) {
	plain := filepath.Join(scratch, "archive.tar")
	if err := s.decompress(ctx, source, plain); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return os.Open(plain) }
	if manifest, err := tarball.LoadManifest(open); err == nil {
		return findInDockerArchive(open, manifest, tag)
	}
	if err := s.applyTar(ctx, rootfs.Tree{Dir: scratch}, plain, "Unpacking the archive"); err != nil {
		return nil, fmt.Errorf("it is not a whole archive from `docker save` or of an OCI layout: %w", err)
	}
	return findInLayout(scratch, tag)
}

// decompress makes a plain copy, which can be read many times even if source is a pipe.
func (s *Store) decompress(ctx context.Context, source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	watched, done := s.watch(ctx, file, -1, "Reading the archive")
	defer done()
	plain, err := compression.DecompressStream(watched)
	if err != nil {
		return err
	}
	defer plain.Close()
	return writeFrom(target, plain)
}

func writeFrom(path string, r io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, r)
	return errors.Join(err, file.Close())
}

func findInDockerArchive(open tarball.Opener, manifest tarball.Manifest, tag string) (v1.Image, error) {
	if tag != "" {
		parsed, err := name.NewTag(tag)
		if err != nil {
			return nil, err
		}
		return tarball.Image(open, &parsed)
	}
	if len(manifest) > 1 {
		var tags []string
		for _, image := range manifest {
			tags = append(tags, image.RepoTags...)
		}
		return nil, errSeveral(tags)
	}
	return tarball.Image(open, nil)
}

func errSeveral(tags []string) error {
	return fmt.Errorf("it holds several images; choose with --tag among: %s", strings.Join(tags, ", "))
}

func findInLayout(dir, tag string) (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, fmt.Errorf("it has neither the index.json of an OCI layout nor the manifest.json of `docker save`: %w", err)
	}
	found := map[string]v1.Image{}
	if err := collectImages(index, "", found, 0); err != nil {
		return nil, err
	}
	tags := slices.Sorted(maps.Keys(found))
	switch {
	case len(tags) == 0:
		return nil, fmt.Errorf("it holds no image for %s", hostPlatform)
	case tag == "" && len(tags) == 1:
		return found[tags[0]], nil
	case tag == "":
		return nil, errSeveral(tags)
	case found[tag] == nil:
		return nil, fmt.Errorf("it has no tag %q, only: %s", tag, strings.Join(tags, ", "))
	}
	return found[tag], nil
}

// collectImages finds the images for this host, by tag or else by digest.
func collectImages(index v1.ImageIndex, outerTag string, found map[string]v1.Image, depth int) error {
	manifest, err := index.IndexManifest()
	if err != nil {
		return err
	}
	for _, entry := range manifest.Manifests {
		tag := cmp.Or(outerTag, entry.Annotations[tagAnnotation], entry.Digest.String())
		switch {
		case entry.Platform != nil && !entry.Platform.Satisfies(hostPlatform):
		case entry.MediaType.IsImage() && found[tag] == nil:
			found[tag], err = index.Image(entry.Digest)
		// A layout's digests are unchecked, so an index could hold itself.
		case entry.MediaType.IsIndex() && depth < 2:
			var inner v1.ImageIndex
			if inner, err = index.ImageIndex(entry.Digest); err == nil {
				err = collectImages(inner, tag, found, depth+1)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
