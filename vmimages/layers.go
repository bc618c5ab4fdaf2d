package vmimages

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// MaxLayers is the most folders that Layers returns. The highest layers of an
// image that has more share one folder.
const MaxLayers = 256

// Layers returns the folders to stack as the lower ones of an overlay, lowest
// first, unpacking them if need be. Nobody may change them, and Prune spares
// them for as long as this process lives.
//
// If the image KeepsOwners, there is one for each of its layers, which other
// images may share, and a last one with the mount points and /etc files that a
// sandbox needs. Only root can reach them, and their opaque folders are marked
// by trusted.overlay.opaque. Otherwise the one folder is Root's.
func (s *Store) Layers(ctx context.Context, image Image) ([]string, error) {
	if !image.KeepsOwners || exists(s.StandIn(image)) {
		root, err := s.Root(ctx, image)
		return []string{root}, err
	}
	layers, err := s.stack(ctx, image.ID)
	if err != nil {
		return nil, fmt.Errorf("image %q: %w", image.Name, err)
	}
	// Whoever holds the last layer holds the image, and so the other layers.
	return layers, hold(s.derived(lastLayerKey(image.ID)))
}

// View calls read with a folder that shows the image's Layers as one tree. Only
// read's goroutine and the programs that it starts may see that folder.
func (s *Store) View(ctx context.Context, image Image, read func(root string) error) error {
	layers, err := s.Layers(ctx, image)
	if err != nil {
		return err
	}
	return view(layers, read)
}

func view(layers []string, read func(root string) error) error {
	if len(layers) == 1 {
		return read(layers[0])
	}
	return rootfs.Overlay{Lower: layers, Scratch: os.TempDir()}.Mount(read)
}

// StandIn returns a path at which the image's whole tree, such as its disk, can
// be mounted. While that exists, Root and Layers return it alone, so a store
// needs no more of the image than its record.
func (s *Store) StandIn(image Image) string { return s.derived("stand-in-" + image.Digest) }

// The number in these keys changes when the same layers would unpack differently.
func layerKey(chainID string) string { return "layer1-" + chainID }
func lastLayerKey(id string) string  { return "last1-" + id }

// chainIDs names each layer together with those beneath it, as OCI does. What a
// layer unpacks to depends on them: it may write through their links.
func chainIDs(diffIDs []v1.Hash) []string {
	var ids []string
	for i, diffID := range diffIDs {
		id := diffID.String()
		if i > 0 {
			id = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(ids[i-1]+" "+id)))
		}
		ids = append(ids, id)
	}
	return ids
}

// stack returns the folders of a stored image, and makes those that are missing.
func (s *Store) stack(ctx context.Context, id string) (layers []string, err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("it keeps its files' owners, so only root can use it; install it in a store of your own")
	}
	config, err := s.config(id)
	if err != nil {
		return nil, err
	}
	diffIDs := config.RootFS.DiffIDs
	chain := chainIDs(diffIDs)
	for first, end := 0, 0; first < len(diffIDs); first = end {
		if end = first + 1; end == MaxLayers-1 {
			end = len(diffIDs)
		}
		layers, err = s.addLayer(ctx, layers, layerKey(chain[end-1]), func(tree rootfs.Tree) error {
			return s.applyLayers(ctx, tree, id, diffIDs, first, end)
		})
		if err != nil {
			return nil, err
		}
	}
	return s.addLayer(ctx, layers, lastLayerKey(id), rootfs.Tree.Finish)
}

// addLayer appends the folder that holds what change does to the lower ones.
func (s *Store) addLayer(ctx context.Context, lower []string, key string, change func(rootfs.Tree) error) ([]string, error) {
	dir, err := s.Derive(ctx, key, func(dir string) error { return makeLayer(dir, lower, change) })
	return append(lower, layerFiles(dir)), err
}

func layerFiles(dir string) string { return filepath.Join(dir, "files") }

// makeLayer fills an empty folder. The change goes through an overlay, so it finds
// the lower layers' links, files and folders, and the kernel writes the whiteouts.
func makeLayer(dir string, lower []string, change func(rootfs.Tree) error) error {
	upper := layerFiles(dir)
	// No other user of the host may reach a setuid program.
	if err := errors.Join(os.Chmod(dir, 0o700), rootfs.MakeTop(upper)); err != nil {
		return err
	}
	changeAt := func(root string) error { return change(rootfs.Tree{Dir: root, KeepOwners: true}) }
	if len(lower) == 0 {
		return changeAt(upper)
	}
	return rootfs.Overlay{Lower: lower, Upper: upper, Scratch: dir}.Mount(changeAt)
}

// canKeepOwners tries what layers need in scratch, a folder of the store.
func (s *Store) canKeepOwners(scratch string) bool {
	info, err := os.Stat(s.dir)
	if err != nil || os.Geteuid() != 0 || info.Sys().(*syscall.Stat_t).Uid != 0 {
		return false
	}
	if err := rootfs.CanStack(scratch); err != nil {
		s.sayf("Images in %s cannot keep their owners: %v", s.dir, err)
		return false
	}
	return true
}
