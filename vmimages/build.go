package vmimages

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// preset is an image that Sandfleet knows how to build.
type preset struct {
	debianSystem
	Preload []string
}

// scipyCompiler is needed only to build scipy, yet Debian's scipy depends on it.
const scipyCompiler = "python3-pythran"

var basePackages = []string{
	"apt", "ca-certificates", "curl", "git", "iproute2", "netbase", "procps",
	"python-is-python3", "python3", "python3-pip", "python3-venv", "sudo", "tzdata",
}

var presets = map[string]preset{"base": basePreset(12), "data": dataPreset(12), "base-13": basePreset(13), "data-13": dataPreset(13)}

func basePreset(release int) preset {
	packages := basePackages
	if release >= 13 { // useradd and /etc/shadow no longer come by themselves
		packages = append(slices.Clone(packages), "passwd")
	}
	return preset{debianSystem: debianSystem{Release: release, Packages: packages}}
}

func dataPreset(release int) preset {
	return preset{
		debianSystem: debianSystem{
			Release: release,
			Packages: slices.Concat(basePreset(release).Packages, []string{
				"fontconfig", "fonts-wqy-microhei", "libopenblas0-pthread", "nodejs", "python3-jinja2", "python3-matplotlib",
				"python3-numpy", "python3-openpyxl", "python3-pandas", "python3-requests", "python3-scipy",
			}),
			// These bring a C++ toolchain, a window system and a font editor.
			Omit: []string{
				scipyCompiler, "libjs-jquery-ui", "python3-fs", "python3-pil.imagetk",
				"python3-sympy", "python3-ufolib2", "unicode-data",
			},
		},
		Preload: []string{"numpy", "pandas", "matplotlib.pyplot"},
	}
}

func (p preset) source() string { return fmt.Sprint("Debian ", p.Release) }

// Presets returns the names that Build takes, in order.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// Build installs one of the Presets. If it is already installed from the same
// inputs, Build returns it at once.
func (s *Store) Build(ctx context.Context, name string) (Image, error) {
	p, ok := presets[name]
	if !ok {
		return Image{}, fmt.Errorf("cannot build %q: choose among %s", name, strings.Join(Presets(), ", "))
	}
	rec := record{Source: p.source(), Manifest: Manifest{Preload: p.Preload}, Recipe: p.fingerprint()}
	return s.build(ctx, name, rec, func(in installation) (content, error) {
		layer := filepath.Join(in.dir, "layer.tar")
		if err := s.bootstrap(ctx, p.debianSystem, layer); err != nil {
			return content{}, err
		}
		return tarContent([]string{layer}, nil, v1.Config{})
	})
}

// build installs what pack returns, unless name already stands for rec.Recipe.
func (s *Store) build(ctx context.Context, name string, rec record, pack func(installation) (content, error)) (image Image, err error) {
	err = s.installing(ctx, name, func(in installation) error {
		old, err := s.read(name)
		if err == nil && old.Format == storeFormat && old.Recipe == rec.Recipe && old.KeepsOwners == in.keepsOwners && exists(s.derived(layoutKey(old.ID))) {
			image = old.image(name)
			return nil
		}
		c, err := pack(in)
		if err != nil {
			return err
		}
		image, err = in.finish(ctx, c, rec)
		return err
	})
	return image, err
}
