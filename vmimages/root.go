package vmimages

import (
	"context"
	"fmt"
	"os"

	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// Root returns the folder that holds the image's files, unpacking them if need
// be. Nobody may change it. Any uid can read all of it, nothing in it is setuid
// or a device, and it has the mount points and /etc files that a sandbox needs.
// Prune spares it for as long as this process lives.
func (s *Store) Root(ctx context.Context, image Image) (string, error) {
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
	tree, err := rootfs.Open(dir)
	if err != nil {
		return err
	}
	defer tree.Close()
	for i, diffID := range config.RootFS.DiffIDs {
		title := fmt.Sprintf("Unpacking layer %d of %d", i+1, len(config.RootFS.DiffIDs))
		if err := s.applyLayer(ctx, tree, blobPath(s.derived(layoutKey(id)), diffID), title); err != nil {
			return fmt.Errorf("unpack layer %d: %w", i+1, err)
		}
	}
	return tree.Finish()
}

func (s *Store) applyLayer(ctx context.Context, tree *rootfs.Tree, path, title string) error {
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
	return tree.Apply(layer)
}
