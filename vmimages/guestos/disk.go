package guestos

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandfleet/sandfleet/vmimages"
)

const (
	blockBytes = 4096
	diskFile   = "root.ext4"
	// mostRepeatedBlocks bounds the room that a disk gets for the further names of its files.
	mostRepeatedBlocks = 1 << 18
)

// Disk returns the path of an ext4 file system with the tree of the image's
// Layers, and makes it on first use. Guests share it, so it must be attached
// read-only. Any uid can read the file, but only the store's owner can reach it.
func Disk(ctx context.Context, store *vmimages.Store, image vmimages.Image) (string, error) {
	dir, err := store.Derive(ctx, "disk-v2-"+strings.TrimPrefix(image.Digest, "sha256:"), func(dir string) error {
		// The disk may hold files that only root should read.
		if err := os.Chmod(dir, 0o700); err != nil {
			return err
		}
		return store.View(ctx, image, func(root string) error {
			say(store, "Making the root disk of image "+image.Name)
			return format(ctx, filepath.Join(dir, diskFile), root)
		})
	})
	if err != nil {
		return "", fmt.Errorf("root disk of image %s: %w", image.Name, err)
	}
	return filepath.Join(dir, diskFile), nil
}

// features leave nothing to the host's mke2fs.conf: see Layout.
const features = "none,ext_attr,dir_index,filetype,extent,64bit,flex_bg,sparse_super,large_file,huge_file,dir_nlink,extra_isize"

func format(ctx context.Context, disk, root string) error {
	blocks, inodes, err := measure(root)
	if err != nil {
		return err
	}
	// The file is sparse, so room to spare costs nothing.
	blocks, inodes = blocks+blocks/4+8192, inodes+1024
	_, err = tool{Package: "e2fsprogs"}.run(ctx, "mke2fs", "-q", "-F", "-t", "ext4", "-T", "default", "-m", "0",
		"-O", features, "-I", "256", "-G", "16", "-b", strconv.Itoa(blockBytes),
		"-N", fmt.Sprint(inodes), "-d", root, disk, fmt.Sprint(blocks))
	if err != nil {
		return err
	}
	// A jailed VMM reads it under a uid of its own.
	return os.Chmod(disk, 0o644)
}

// measure does not ask a folder for its size, which depends on the host's file system.
func measure(root string) (blocks, inodes int64, err error) {
	var repeated int64
	seen := map[string]bool{}
	err = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		blocks, inodes = blocks+1, inodes+1
		if entry.IsDir() {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if stat := info.Sys().(*syscall.Stat_t); stat.Nlink > 1 {
			file := fmt.Sprint(stat.Dev, stat.Ino)
			if seen[file] {
				repeated += info.Size() / blockBytes
				return nil
			}
			seen[file] = true
		}
		blocks += info.Size() / blockBytes
		return nil
	})
	return blocks + min(repeated, mostRepeatedBlocks), inodes, err
}
