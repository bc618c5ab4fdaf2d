package vmimages

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
)

// preset is an image that Sandfleet knows how to build.
type preset struct {
	debianSystem
	Preload []string
}

// scipyCompiler is needed only to build scipy, yet Debian's scipy depends on it.
const scipyCompiler = "python3-pythran"

var basePackages = []string{"ca-certificates", "curl", "netbase", "python-is-python3", "python3", "python3-pip", "python3-venv", "tzdata"}

var presets = map[string]preset{
	"base": {debianSystem: debianSystem{Packages: basePackages}},
	"data": {
		debianSystem: debianSystem{
			Packages: slices.Concat(basePackages, []string{
				"fontconfig", "libopenblas0-pthread", "nodejs",
				"python3-matplotlib", "python3-numpy", "python3-pandas", "python3-requests", "python3-scipy",
			}),
			// These bring a C++ toolchain, a window system and a font editor.
			Omit: []string{
				scipyCompiler, "libjs-jquery-ui", "python3-fs", "python3-pil.imagetk",
				"python3-sympy", "python3-ufolib2", "unicode-data",
			},
		},
		Preload: []string{"numpy", "pandas", "matplotlib.pyplot"},
	},
}

// Build installs the image "base" or "data". If it is already installed from
// the same inputs, Build returns it at once.
func (s *Store) Build(ctx context.Context, name string) (Image, error) {
	p, ok := presets[name]
	if !ok {
		return Image{}, fmt.Errorf("cannot build %q: choose base or data", name)
	}
	rec := record{Source: "Debian 12", Manifest: Manifest{Preload: p.Preload}, Recipe: p.fingerprint()}
	return s.build(ctx, name, rec, func(layer string) ([]string, error) {
		return nil, s.bootstrap(ctx, p.debianSystem, layer)
	})
}

// build installs the tar file that pack writes, unless name already stands for
// rec.Recipe. pack returns the image's environment, and may use the file's folder.
func (s *Store) build(ctx context.Context, name string, rec record, pack func(layer string) ([]string, error)) (image Image, err error) {
	err = s.installing(ctx, name, func(dir string) error {
		if old, err := s.read(name); err == nil && old.Recipe == rec.Recipe && exists(s.derived(layoutKey(old.ID))) {
			image = old.image(name)
			return nil
		}
		layer := filepath.Join(dir, "layer.tar")
		env, err := pack(layer)
		if err != nil {
			return err
		}
		c, err := tarContent(layer, env)
		if err != nil {
			return err
		}
		image, err = s.install(ctx, name, c, rec)
		return err
	})
	return image, err
}
