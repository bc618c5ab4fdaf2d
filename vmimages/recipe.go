package vmimages

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsimple"
)

// Recipe describes an image as another one with packages added.
type Recipe struct {
	// From is one of the Presets, or the name of an installed image.
	From string `hcl:"from"`
	// Debian lists packages from Debian. It needs From to be one of the Presets.
	Debian []string `hcl:"debian,optional"`
	// Pip lists requirements, such as "polars==1.9.0", and paths of wheels.
	Pip []string `hcl:"pip,optional"`
	// Preload adds to the modules that the data template imports.
	Preload []string `hcl:"preload,optional"`
	// Env sets variables for every program.
	Env map[string]string `hcl:"env,optional"`
	// Languages adds to those that Sandfleet knows. The image must have the command of each.
	Languages []Language `hcl:"language,block" json:",omitempty"`
}

var (
	debianPattern   = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]+(=[A-Za-z0-9+.:~-]+)?$`)
	variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// ReadRecipe reads an HCL file, and also returns the image name that the file's
// own name suggests. Paths of wheels are taken from the file's folder.
func ReadRecipe(path string) (r Recipe, name string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, "", fmt.Errorf("give %s or a recipe file: %w", strings.Join(Presets(), ", "), err)
	}
	if filepath.Ext(path) != ".hcl" {
		return r, "", fmt.Errorf("the name of a recipe file ends in .hcl, and %s does not", path)
	}
	// A script in a heredoc would keep its carriage returns.
	if err := hclsimple.Decode(path, bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil, &r); err != nil {
		return r, "", err
	}
	for i, requirement := range r.Pip {
		if isWheel(requirement) && !filepath.IsAbs(requirement) {
			r.Pip[i] = filepath.Join(filepath.Dir(path), requirement)
		}
	}
	return r, nameFor(path), nil
}

// isWheel reports whether a requirement is a file on the build host.
func isWheel(requirement string) bool {
	return strings.HasSuffix(requirement, ".whl") && !strings.Contains(requirement, "://")
}

func (r Recipe) check() error {
	problems := []error{checkName(r.From), checkPreload(r.Preload)}
	if _, ok := presets[r.From]; !ok && len(r.Debian) > 0 {
		problems = append(problems, fmt.Errorf("debian packages need from to be one of %s; add them to %q where it was built", strings.Join(Presets(), ", "), r.From))
	}
	for _, name := range r.Debian {
		if !debianPattern.MatchString(name) {
			problems = append(problems, fmt.Errorf("%q is not the name of a Debian package", name))
		}
	}
	for _, requirement := range r.Pip {
		if requirement == "" || requirement[0] == '-' {
			problems = append(problems, fmt.Errorf("%q is not a pip requirement; give pip's options as PIP_* variables", requirement))
		}
	}
	for name := range r.Env {
		if !variablePattern.MatchString(name) {
			problems = append(problems, fmt.Errorf("%q is not the name of an environment variable", name))
		}
	}
	for i, definition := range r.Languages {
		if slices.ContainsFunc(r.Languages[:i], func(other Language) bool { return other.Name == definition.Name }) {
			problems = append(problems, fmt.Errorf("language %q is defined twice", definition.Name))
		}
		problems = append(problems, definition.Check())
	}
	return errors.Join(problems...)
}

// env returns the settings of inherited, overridden by the recipe's.
func (r Recipe) env(inherited []string) []string {
	env := slices.DeleteFunc(slices.Clone(inherited), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		_, overridden := r.Env[name]
		return overridden
	})
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		env = append(env, name+"="+r.Env[name])
	}
	return env
}

// wheels returns the digest of each local wheel, so that a new one forces a build.
func (r Recipe) wheels() ([]string, error) {
	var digests []string
	for _, requirement := range r.Pip {
		if isWheel(requirement) {
			digest, err := hashFile(requirement)
			if err != nil {
				return nil, err
			}
			digests = append(digests, digest.String())
		}
	}
	return digests, nil
}
