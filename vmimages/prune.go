package vmimages

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// held has an open, share-locked folder for each image that this process uses.
var held sync.Map

func hold(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	if _, again := held.LoadOrStore(dir, file); again {
		return file.Close()
	}
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH)
}

// inUse reports whether some process holds dir.
func inUse(dir string) bool {
	file, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}

// Remove forgets a name. The files stay until Prune.
func (s *Store) Remove(name string) error {
	if _, err := s.read(name); errors.Is(err, ErrNotInstalled) || checkName(name) != nil {
		return err
	}
	return os.Remove(s.recordPath(name))
}

// Prune deletes the layers, roots and disks that belong to no named image, and
// returns their keys. It spares what a running worker may be using.
func (s *Store) Prune(ctx context.Context) (deleted []string, err error) {
	// A build's files have no name until it ends.
	lock, err := s.lock(ctx, "installs", syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	unused, err := s.unused()
	for _, key := range unused {
		if err := s.discard(key); err != nil {
			return deleted, err
		}
		deleted = append(deleted, key)
	}
	return deleted, err
}

// unused returns the folders that no image needs. It looks only at keys that
// hold a digest. Others, such as the guest kernel's, belong to no image.
func (s *Store) unused() (keys []string, err error) {
	images, err := s.List()
	if err != nil {
		return nil, err
	}
	folders, err := fs.Glob(os.DirFS(s.derived("")), "*")
	if err != nil {
		return nil, err
	}
	needed, digests := map[string]bool{}, map[string]bool{"": true}
	for _, image := range images {
		digests[digestIn(image.ID)], digests[digestIn(image.Digest)] = true, true
		err = errors.Join(err, s.need(needed, image.ID, image.KeepsOwners))
	}
	// Of a replaced image that still runs, the ID is known but not the digest.
	replacedRuns := false
	for _, folder := range folders {
		if id := digestIn(folder); id != "" && !needed[folder] && inUse(s.derived(folder)) {
			replacedRuns = true
			err = errors.Join(err, s.need(needed, "sha256:"+id, strings.HasPrefix(folder, lastLayerKey(""))))
		}
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(folders, func(folder string) bool {
		if imageFolder.MatchString(folder) {
			return needed[folder]
		}
		return digests[digestIn(folder)] || replacedRuns
	}), nil
}

// need adds the folders that an image is made of, with its owners or flattened.
func (s *Store) need(needed map[string]bool, id string, keepsOwners bool) error {
	config, err := s.config(id)
	if errors.Is(err, fs.ErrNotExist) {
		config, err = &v1.ConfigFile{}, nil
	}
	if err != nil {
		return err
	}
	keys := append(storedKeys(id, config), rootKey(id))
	if keepsOwners {
		keys = append(storedKeys(id, config), layerKeys(id, config)...)
	}
	for _, key := range keys {
		needed[folderName(key)] = true
	}
	return nil
}

// imageKeys lists every folder that the store may make of an image.
func imageKeys(id string, config *v1.ConfigFile) []string {
	return slices.Concat(storedKeys(id, config), layerKeys(id, config), []string{rootKey(id)})
}

func storedKeys(id string, config *v1.ConfigFile) []string {
	keys := []string{layoutKey(id)}
	for _, diffID := range config.RootFS.DiffIDs {
		keys = append(keys, blobKey(diffID))
	}
	return keys
}

func layerKeys(id string, config *v1.ConfigFile) []string {
	keys := []string{lastLayerKey(id)}
	for _, chainID := range chainIDs(config.RootFS.DiffIDs) {
		keys = append(keys, layerKey(chainID))
	}
	return keys
}

// imageFolder matches the folders of imageKeys, as opposed to what tiers derive.
var imageFolder = regexp.MustCompile(`^(oci|blob|root1|layer1|last1)-sha256-`)

var digestIn = regexp.MustCompile(`[0-9a-f]{64}`).FindString

// discard moves a derived folder aside first, so nobody finds half of it.
func (s *Store) discard(key string) error {
	dir := s.derived(key)
	return s.work(context.Background(), filepath.Base(dir), func(tmp string) error {
		if !exists(dir) {
			return nil
		}
		return os.Rename(dir, filepath.Join(tmp, "old"))
	})
}
