package vmimages

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/containerd/containerd/v2/pkg/archive"
)

// BuildRecipe installs the image that r describes under name. If it is already
// installed from the same inputs, BuildRecipe returns it at once.
func (s *Store) BuildRecipe(ctx context.Context, name string, r Recipe) (Image, error) {
	if err := errors.Join(checkName(name), r.check()); err != nil {
		return Image{}, err
	}
	if _, ok := presets[name]; ok || name == r.From {
		return Image{}, errors.New("a recipe's image needs a name of its own, not " + name + ": give --name")
	}
	wheels, err := r.wheels()
	if err != nil {
		return Image{}, err
	}
	from, err := s.parent(ctx, r)
	if err != nil {
		return Image{}, err
	}
	preload := slices.Clone(from.Manifest.Preload)
	for _, module := range r.Preload {
		if !slices.Contains(preload, module) {
			preload = append(preload, module)
		}
	}
	rec := record{Source: "recipe on " + r.From, Manifest: Manifest{Preload: preload}, Recipe: fingerprint(from.Digest, r, wheels)}
	return s.build(ctx, name, rec, func(layer string) ([]string, error) {
		return r.env(from.Manifest.Env), s.cook(ctx, from, r.Pip, layer)
	})
}

// parent returns the image that pip adds to. One with more Debian packages has
// no name, and is kept so that a change to the rest of the recipe is quick.
func (s *Store) parent(ctx context.Context, r Recipe) (Image, error) {
	p, isPreset := presets[r.From]
	if len(r.Debian) == 0 {
		image, err := s.Get(r.From)
		if isPreset && errors.Is(err, ErrNotInstalled) {
			return s.Build(ctx, r.From)
		}
		return image, err
	}
	// An added package may need what the preset omits, except a compiler for scipy.
	system := debianSystem{Packages: slices.Concat(p.Packages, r.Debian), Omit: []string{scipyCompiler}}
	dir, err := s.Derive(ctx, "debian-"+system.fingerprint(), func(dir string) error {
		return s.bootstrap(ctx, system, filepath.Join(dir, "layer.tar"))
	})
	if err != nil {
		return Image{}, err
	}
	c, err := tarContent(filepath.Join(dir, "layer.tar"), nil)
	if err != nil {
		return Image{}, err
	}
	rec, err := s.admit(ctx, c, record{Manifest: Manifest{Preload: p.Preload}})
	return rec.image(r.From), err
}

// cook writes the files of from, with the requirements installed, to the tar file layer.
func (s *Store) cook(ctx context.Context, from Image, requirements []string, layer string) error {
	root, tmp := filepath.Join(filepath.Dir(layer), "root"), filepath.Join(filepath.Dir(layer), "tmp")
	if err := os.Mkdir(root, 0o755); err != nil {
		return err
	}
	if err := s.unpack(ctx, from.ID, root); err != nil {
		return err
	}
	if len(requirements) > 0 {
		if err := s.pipInstall(ctx, from, root, tmp, requirements); err != nil {
			return err
		}
	}
	file, err := os.Create(layer)
	if err != nil {
		return err
	}
	s.sayf("Packing the files")
	return errors.Join(archive.WriteDiff(ctx, file, "", root), file.Close())
}
