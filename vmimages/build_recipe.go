package vmimages

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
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
	return s.build(ctx, name, rec, func(in installation) (content, error) {
		return in.extend(ctx, from, r.env(from.Manifest.Env), s.pipStep(ctx, from, r.Pip))
	})
}

// pipStep returns the change that installs the requirements, or nil if there are none.
func (s *Store) pipStep(ctx context.Context, from Image, requirements []string) func(chroot) error {
	if len(requirements) == 0 {
		return nil
	}
	return func(c chroot) error { return s.pipInstall(ctx, from, c, requirements) }
}

// parent returns the image that pip adds to. One with more Debian packages has
// no name, and is kept so that a change to the rest of the recipe is quick.
func (s *Store) parent(ctx context.Context, r Recipe) (image Image, err error) {
	p, isPreset := presets[r.From]
	if len(r.Debian) == 0 {
		image, err := s.Get(r.From)
		if isPreset && errors.Is(err, ErrNotInstalled) {
			return s.Build(ctx, r.From)
		}
		return image, err
	}
	// An added package may need what the preset omits, except a compiler for scipy.
	system := debianSystem{Release: p.Release, Packages: slices.Concat(p.Packages, r.Debian), Omit: []string{scipyCompiler}}
	dir, err := s.Derive(ctx, "debian-"+system.fingerprint(), func(dir string) error {
		return s.bootstrap(ctx, system, filepath.Join(dir, "layer.tar"))
	})
	if err != nil {
		return Image{}, err
	}
	c, err := tarContent([]string{filepath.Join(dir, "layer.tar")}, nil, nil)
	if err != nil {
		return Image{}, err
	}
	err = s.installing(ctx, r.From, func(in installation) error {
		rec, err := in.admit(ctx, c, record{Manifest: Manifest{Preload: p.Preload}})
		image = rec.image(r.From)
		return err
	})
	return image, err
}
