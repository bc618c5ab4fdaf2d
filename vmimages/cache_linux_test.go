package vmimages

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// elsewhere counts the layers that are fetched.
func elsewhere(t *testing.T, image v1.Image, fetched *int) Remote {
	return Remote{
		Image:   Identify(must(image.RawConfigFile())(t), Manifest{}),
		DiffIDs: must(image.ConfigFile())(t).RootFS.DiffIDs,
		Open: func(_ context.Context, diffID v1.Hash) (io.ReadCloser, error) {
			*fetched++
			return must(image.LayerByDiffID(diffID))(t).Uncompressed()
		},
	}
}

func TestCachedImagesShareLayersWhereTheyKeepOwners(t *testing.T) {
	for name, c := range map[string]struct {
		store   func(*testing.T) *Store
		fetches int
	}{"root": {rootsStore, 4}, "user": {usersStore, 6}} {
		t.Run(name, func(t *testing.T) {
			cache := must(NewCache(filepath.Join(t.TempDir(), "cache"), 0))(t)
			t.Cleanup(cache.Settle)
			cache.keepsOwners = c.store(t).canKeepOwners(t.TempDir())
			base, fetched := pythonImage(t, map[string]string{".wh.gone": ""}), 0
			var held []*Cached
			for _, task := range []string{"one", "two", "one"} {
				image := must(cache.Get(t.Context(), elsewhere(t, withLayer(t, base, map[string]string{"task": task}), &fetched)))(t)
				held = append(held, image)
				check(t, view(image.Layers, func(root string) error {
					text, err := os.ReadFile(root + "/task")
					if string(text) != task || exists(root+"/gone") || !exists(root+"/bin/bash") || !exists(root+"/home/user") {
						t.Errorf("image %s has the wrong files, and the task %q", task, text)
					}
					return err
				}))
			}
			for _, image := range held {
				image.Release()
			}
			if fetched != c.fetches || cache.Used() != 0 {
				t.Errorf("%d fetches, want %d; %d bytes are left", fetched, c.fetches, cache.Used())
			}
		})
	}
}

func TestALayerThatFailsAtItsVeryEndIsNotCached(t *testing.T) {
	cache := must(NewCache(filepath.Join(t.TempDir(), "cache"), 0))(t)
	t.Cleanup(cache.Settle)
	image := elsewhere(t, pythonImage(t, nil), new(int))
	open := image.Open
	image.Open = func(ctx context.Context, diffID v1.Hash) (io.ReadCloser, error) {
		layer, err := open(ctx, diffID)
		if diffID == image.DiffIDs[1] {
			layer = io.NopCloser(io.MultiReader(layer, iotest.ErrReader(fs.ErrInvalid)))
		}
		return layer, err
	}
	if _, err := cache.Get(t.Context(), image); !errors.Is(err, fs.ErrInvalid) || cache.Used() != 0 {
		t.Errorf("got %v, and %d bytes are left", err, cache.Used())
	}
}

func TestWhatIsDerivedCountsAndStaysWithItsImage(t *testing.T) {
	cache, builds := must(NewCache(filepath.Join(t.TempDir(), "cache"), 1<<30))(t), 0
	base := pythonImage(t, nil)
	for i, task := range []string{"one", "two", "one"} {
		image := must(cache.Get(t.Context(), elsewhere(t, withLayer(t, base, map[string]string{"task": task}), new(int))))(t)
		dir, release, err := image.Derive(t.Context(), "disk", func(dir string) error {
			builds++
			return os.WriteFile(filepath.Join(dir, task), make([]byte, 1<<20), 0o600)
		})
		check(t, err)
		if !exists(filepath.Join(dir, task)) || builds != min(i+1, 2) || cache.Used()>>20 != int64(builds) {
			t.Errorf("after image %d: %d builds, and %d bytes", i+1, builds, cache.Used())
		}
		release()
		image.Release()
	}
}
