package vmimages

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/schema"
)

// preset is an image that Sandfleet knows how to build.
type preset struct {
	debianSystem
	Preload []string
	// WarmUps is set if it has toolchains to warm up.
	WarmUps bool
}

// scipyCompiler is needed only to build scipy, yet Debian's scipy depends on it.
const scipyCompiler = "python3-pythran"

var basePackages = []string{
	"apt", "ca-certificates", "curl", "git", "iproute2", "netbase", "procps",
	"python-is-python3", "python3", "python3-pip", "python3-venv", "sudo", "tzdata",
}

var presets = map[string]preset{
	"base": basePreset(12), "data": dataPreset(12), "base-13": basePreset(13), "data-13": dataPreset(13), "languages": languagesPreset(),
}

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
				"esbuild", "fontconfig", "fonts-wqy-microhei", "libopenblas0-pthread", "nodejs", "python3-ipython", "python3-jinja2",
				"python3-matplotlib", "python3-numpy", "python3-openpyxl", "python3-pandas", "python3-requests", "python3-scipy",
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

// languagesPreset has every built-in language, and the libraries that graded programs tend to use.
func languagesPreset() preset {
	p := dataPreset(13)
	p.Packages = append(p.Packages,
		"g++", "gcc", "libboost-dev", "libc6-dev", "libgmp-dev", "libssl-dev", "make", "mold",
		"default-jdk-headless", "libjavatuples-java", "golang-go", "golang-github-stretchr-testify-dev", "rustc", "node-lodash",
		"ruby", "ruby-minitest", "ruby-test-unit", "php-bcmath", "php-cli", "php-gmp", "php-mbstring",
		"perl", "libdata-compare-perl", "libtest-deep-perl", "lua5.4", "lua-unit", "r-base-core",
		"python3-networkx", "python3-pytest", "python3-sortedcontainers", "python3-sympy")
	p.WarmUps = true
	return p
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
	if p.WarmUps {
		return s.buildWarm(ctx, name, p, rec)
	}
	return s.build(ctx, name, rec, func(in installation) (content, error) {
		layer := filepath.Join(in.dir, "layer.tar")
		if err := s.bootstrap(ctx, p.debianSystem, layer); err != nil {
			return content{}, err
		}
		return tarContent([]string{layer}, nil, v1.Config{})
	})
}

// buildWarm keeps the packages apart, so that a new release's warm-ups need no download.
func (s *Store) buildWarm(ctx context.Context, name string, p preset, rec record) (Image, error) {
	for _, known := range schema.Languages() {
		rec.Recipe = fingerprint(rec.Recipe, language.Builtin()[known].WarmName())
	}
	return s.build(ctx, name, rec, func(in installation) (content, error) {
		c, err := s.debianContent(ctx, p.debianSystem)
		if err != nil {
			return content{}, err
		}
		cold, err := in.admit(ctx, c, rec)
		if err != nil {
			return content{}, err
		}
		return in.extend(ctx, cold.image(name), cold.Manifest, func(c chroot) error { return s.warmUp(ctx, c, cold.Manifest, true) })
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
