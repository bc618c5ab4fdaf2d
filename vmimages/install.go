package vmimages

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// installation is work on the image of one name, during which nothing is pruned.
type installation struct {
	store *Store
	name  string
	// dir is an empty folder, which lasts as long as the work.
	dir         string
	keepsOwners bool
	// installs is share-locked by every installation.
	installs *os.File
}

func (s *Store) installing(ctx context.Context, name string, do func(installation) error) error {
	installs, err := s.lock(ctx, "installs", syscall.LOCK_SH)
	if err != nil {
		return err
	}
	defer installs.Close()
	return s.work(ctx, "build-"+name, func(dir string) error {
		in := installation{s, name, dir, s.canKeepOwners(dir), installs}
		if in.keepsOwners { // no other user of the host may reach a setuid program
			if err := os.Chmod(dir, 0o700); err != nil {
				return err
			}
		}
		return do(in)
	})
}

// finish stores c, and only then points the name at it.
func (in installation) finish(ctx context.Context, c content, rec record) (Image, error) {
	config, err := c.parse()
	if err != nil {
		return Image{}, err
	}
	fresh := slices.DeleteFunc(imageKeys(c.id(), config), func(key string) bool { return exists(in.store.derived(key)) })
	if rec, err = in.admit(ctx, c, rec); err != nil {
		return Image{}, errors.Join(err, in.abandon(fresh))
	}
	return rec.image(in.name), in.store.write(in.name, rec)
}

// admit stores and unpacks c, and completes rec from what it holds.
func (in installation) admit(ctx context.Context, c content, rec record) (record, error) {
	config, err := c.parse()
	if err != nil {
		return rec, err
	}
	if err := in.store.keep(ctx, c, config); err != nil {
		return rec, err
	}
	rec.ID, rec.KeepsOwners = c.id(), in.keepsOwners
	rec.Manifest, err = in.inspect(ctx, rec)
	return rec, err
}

// inspect unpacks a stored image if need be, and returns its manifest.
func (in installation) inspect(ctx context.Context, rec record) (m Manifest, err error) {
	config, err := in.store.config(rec.ID)
	if err != nil {
		return m, err
	}
	layers := make([]string, 1)
	if rec.KeepsOwners {
		layers, err = in.store.stack(ctx, rec.ID)
	} else {
		layers[0], err = in.store.unpacked(ctx, rec.ID)
	}
	if err != nil {
		return m, err
	}
	err = view(layers, func(root string) (err error) {
		m, err = Inspect(config, rootfs.Tree{Dir: root}, rec.Manifest.Preload)
		return err
	})
	return m, err
}

// abandon deletes the folders that a failed installation made. If another is
// under way, which may be about to share them, they are left for Prune.
func (in installation) abandon(keys []string) error {
	if syscall.Flock(int(in.installs.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil
	}
	unused, err := in.store.unused()
	for _, key := range keys {
		if slices.Contains(unused, folderName(key)) {
			err = errors.Join(err, in.store.discard(key))
		}
	}
	return err
}

// parse returns c's configuration, if it is for this host.
func (c content) parse() (*v1.ConfigFile, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(c.config))
	if err != nil {
		return nil, fmt.Errorf("read the image's configuration: %w", err)
	}
	if config.OS != hostPlatform.OS || config.Architecture != hostPlatform.Architecture {
		return nil, fmt.Errorf("the image is for %s/%s; this host needs one for %s", config.OS, config.Architecture, hostPlatform)
	}
	return config, nil
}
