package vmimages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/schema"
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
	m := Manifest{Env: r.env(from.Manifest.Env), Definitions: language.Set{}}
	maps.Copy(m.Definitions, from.Manifest.Definitions)
	for _, definition := range r.Languages {
		m.Definitions[schema.Language(definition.Name)] = definition
	}
	warmUps := warmNames(from.Manifest)
	rec := record{Source: "recipe on " + r.From, Manifest: Manifest{Preload: preload}, Recipe: fingerprint(from.Digest, r, wheels)}
	if len(warmUps) > 0 {
		rec.Recipe = fingerprint(rec.Recipe, warmUps)
	}
	return s.build(ctx, name, rec, func(in installation) (content, error) {
		if len(r.Pip)+len(r.Languages)+len(warmUps) == 0 {
			return in.extend(ctx, from, m, nil)
		}
		return in.extend(ctx, from, m, func(c chroot) error { return s.follow(ctx, r, from, c, m) })
	})
}

// follow installs the recipe's pip packages in c, and warms up each language that is then there.
func (s *Store) follow(ctx context.Context, r Recipe, from Image, c chroot, m Manifest) error {
	if len(r.Pip) > 0 {
		if err := s.pipInstall(ctx, from, c, r.Pip); err != nil {
			return err
		}
	}
	m.Languages = findLanguages(c.Tree, m.Env, m.Definitions)
	for _, definition := range r.Languages {
		if m.Languages[schema.Language(definition.Name)] == "" {
			return fmt.Errorf("language %q: the image has none of the commands %q; add its package to the recipe", definition.Name, definition.Detect)
		}
	}
	return s.warmUp(ctx, c, m, false)
}

// parent returns the image that pip adds to. One with more Debian packages has
// no name, and is kept so that a change to the rest of the recipe is quick.
func (s *Store) parent(ctx context.Context, r Recipe) (image Image, err error) {
	if len(r.Debian) == 0 {
		return s.getOrBuild(ctx, r.From)
	}
	err = s.installing(ctx, "debian."+digestIn(fingerprint(r.From, r.Debian)), func(in installation) error {
		c, err := in.withDebian(ctx, r.From, r.Debian)
		if err != nil {
			return err
		}
		rec, err := in.admit(ctx, c, record{Manifest: Manifest{Preload: presets[r.From].Preload}})
		image = rec.image(r.From)
		return err
	})
	return image, err
}

func (s *Store) getOrBuild(ctx context.Context, name string) (Image, error) {
	image, err := s.Get(name)
	if _, isPreset := presets[name]; isPreset && errors.Is(err, ErrNotInstalled) {
		return s.Build(ctx, name)
	}
	return image, err
}

// withDebian returns the preset of that name with more packages. They are a
// layer on the installed preset if that keeps its owners, which apt needs.
func (in installation) withDebian(ctx context.Context, name string, packages []string) (content, error) {
	s, p := in.store, presets[name]
	if in.keepsOwners {
		from, err := s.getOrBuild(ctx, name)
		if err != nil {
			return content{}, err
		}
		if from.KeepsOwners && from.Source == p.source() {
			layer, err := s.debianLayer(ctx, fingerprint(from.Digest, packages, cachesScript), func(layer string) error {
				return in.writeChange(ctx, from, layer, func(c chroot) error { return s.aptInstall(ctx, p.debianSystem, c, packages) })
			})
			if err != nil {
				return content{}, err
			}
			return s.contentOver(from, v1.Config{}, layer)
		}
	}
	// An added package may need what the preset omits, except a compiler for scipy.
	return s.debianContent(ctx, debianSystem{Release: p.Release, Packages: slices.Concat(p.Packages, packages), Omit: []string{scipyCompiler}})
}

func (s *Store) debianContent(ctx context.Context, system debianSystem) (content, error) {
	layer, err := s.debianLayer(ctx, system.fingerprint(), func(layer string) error { return s.bootstrap(ctx, system, layer) })
	if err != nil {
		return content{}, err
	}
	return tarContent([]string{layer}, nil, v1.Config{})
}

// debianLayer returns the tar file that write makes once from those inputs.
func (s *Store) debianLayer(ctx context.Context, inputs string, write func(layer string) error) (string, error) {
	const name = "layer.tar"
	dir, err := s.Derive(ctx, "debian-"+inputs, func(dir string) error { return write(filepath.Join(dir, name)) })
	return filepath.Join(dir, name), err
}
