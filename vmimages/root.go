package vmimages

import (
	"context"
	"fmt"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// Root returns one folder that holds the image's files, flattened, and unpacks
// them if need be. Nobody may change it. Any uid can read all of it, nothing in
// it is setuid or a device, and it has the mount points and /etc files that a
// sandbox needs. Prune spares it for as long as this process lives.
func (s *Store) Root(ctx context.Context, image Image) (string, error) {
	if dir := s.StandIn(image); exists(dir) {
		return dir, nil
	}
	dir, err := s.unpacked(ctx, image.ID)
	if err != nil {
		return "", fmt.Errorf("image %q: %w", image.Name, err)
	}
	return dir, hold(dir)
}

func (s *Store) unpacked(ctx context.Context, id string) (string, error) {
	return s.Derive(ctx, rootKey(id), func(dir string) error { return s.unpack(ctx, id, dir) })
}

// rootKey changes when the same layers would unpack differently.
func rootKey(id string) string { return "root1-" + id }

func (s *Store) unpack(ctx context.Context, id, dir string) error {
	config, err := s.config(id)
	if err != nil {
		return err
	}
	tree := rootfs.Tree{Dir: dir}
	if err := s.applyLayers(ctx, tree, id, config.RootFS.DiffIDs, 0, len(config.RootFS.DiffIDs)); err != nil {
		return err
	}
	return tree.Finish()
}

// applyLayers lays diffIDs[first:end] of the stored image id over tree.
func (s *Store) applyLayers(ctx context.Context, tree rootfs.Tree, id string, diffIDs []v1.Hash, first, end int) error {
	for i := first; i < end; i++ {
		title := fmt.Sprintf("Unpacking layer %d of %d", i+1, len(diffIDs))
		if err := s.applyTar(ctx, tree, blobPath(s.derived(layoutKey(id)), diffIDs[i]), title); err != nil {
			return fmt.Errorf("unpack layer %d: %w", i+1, err)
		}
	}
	return nil
}

func (s *Store) applyTar(ctx context.Context, tree rootfs.Tree, path, title string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	layer, done := s.watch(ctx, file, info.Size(), title)
	defer done()
	return tree.Apply(ctx, layer)
}
