package guestos

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/sandfleet/sandfleet/vmimages"
)

// CachedDisk is Disk and Layout for an image in a cache, where the disk stays until release.
func CachedDisk(ctx context.Context, image *vmimages.Cached) (path, layout string, release func(), err error) {
	dir, release, err := image.Derive(ctx, "disk", func(dir string) error {
		path := filepath.Join(dir, diskFile)
		if err := image.View(func(root string) error { return format(ctx, path, root) }); err != nil {
			return err
		}
		disk, err := openExt4(path)
		if err != nil {
			return err
		}
		defer disk.Close()
		return disk.noteLayout(ctx, dir)
	})
	if err != nil {
		return "", "", nil, fmt.Errorf("root disk of image %s: %w", image.Name, err)
	}
	if layout, err = notedLayout(dir); err != nil {
		release()
		return "", "", nil, err
	}
	return filepath.Join(dir, diskFile), layout, release, nil
}
