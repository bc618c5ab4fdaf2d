package vmimages

import (
	"archive/zip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/hosttest"
)

// built returns an image that `make images` put in the user's store.
func built(t *testing.T, name string) (*Store, Image) {
	s := must(OpenStore())(t)
	image, err := s.Get(name)
	hosttest.Need(t, err)
	return s, image
}

// inRoot runs a shell command in root, which stays as it is.
func inRoot(t *testing.T, root, command string) string {
	t.Helper()
	hosttest.Need(t, exec.Command("unshare", "--map-root-user", "--mount", "true").Run())
	script := strings.Replace(enterRoot, "\n", "\n"+`mount --bind -o ro "$root" "$root"`+"\n", 1)
	out, err := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", root, t.TempDir(),
		"HOME=/tmp", "PATH="+defaultPath, "sh", "-c", command).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

func TestDataImageIsReadyToRun(t *testing.T) {
	s, image := built(t, "data")
	root := must(s.Root(t.Context(), image))(t)
	out := inRoot(t, root, `python -v -c 'import matplotlib.pyplot, pandas, requests, scipy.stats' && fc-list && node -v && curl -V && pip -V`)
	for _, sign := range []string{"bytecode is stale", "could not create"} {
		if strings.Contains(out, sign) {
			t.Errorf("a module is not compiled: Python said %q", sign)
		}
	}
	if out := inRoot(t, root, `fc-list >/dev/null; ls -A /tmp`); out != "" {
		t.Errorf("fontconfig found its cache stale, and wrote %q", out)
	}
}

func TestBuiltImagesHoldNothingOfTheHost(t *testing.T) {
	for _, name := range []string{"base", "data"} {
		s, image := built(t, name)
		root := must(s.Root(t.Context(), image))(t)
		for _, pattern := range []string{"etc/apt/sources.list", "usr/local/share/ca-certificates/*", "etc/pip.conf", "var/log/*"} {
			if found := must(filepath.Glob(filepath.Join(root, pattern)))(t); len(found) > 0 {
				t.Errorf("%s has %v", name, found)
			}
		}
	}
}

func writeRecipe(t *testing.T, dir, text string) string {
	path := filepath.Join(dir, "reports.hcl")
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestRecipeAddsAWheel(t *testing.T) {
	home, base := built(t, "base")
	inRoot(t, must(home.Root(t.Context(), base))(t), "true")
	s := newStore(t)
	must(s.Import(t.Context(), home.Layout(base), ImportOptions{Name: "imported"}))(t)
	wheel := saveFile(t, "greet-1-py3-none-any.whl", func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for name, text := range map[string]string{
			"greet.py":                   "print('hello')",
			"greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
			"greet-1.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"greet-1.dist-info/RECORD":   "",
		} {
			must(io.WriteString(must(archive.Create(name))(t), text))(t)
		}
		return archive.Close()
	})
	recipe, name, err := ReadRecipe(writeRecipe(t, filepath.Dir(wheel), `
		from    = "imported"
		pip     = ["greet-1-py3-none-any.whl"]
		preload = ["greet"]
		env     = { MODE = "it's on" }`))
	check(t, err)
	t.Setenv("PIP_NO_INDEX", "1")
	image := must(s.BuildRecipe(t.Context(), name, recipe))(t)

	if m := image.Manifest; image.Name != "reports" || !slices.Equal(m.Preload, []string{"greet"}) || !slices.Equal(m.Env, []string{"MODE=it's on"}) {
		t.Errorf("got %+v", image)
	}
	root := must(s.Root(t.Context(), image))(t)
	if out := inRoot(t, root, "python3 -v -c 'import greet, json'"); !strings.Contains(out, "hello\n") || strings.Contains(out, "stale") {
		t.Errorf("want a greeting from compiled modules, got:\n%s", out)
	}
	if entries := must(os.ReadDir(root + "/tmp"))(t); len(entries) > 0 {
		t.Errorf("the build left %v in /tmp", entries)
	}

	var progress strings.Builder
	s.Progress = &progress
	if again := must(s.BuildRecipe(t.Context(), name, recipe))(t); again.Digest != image.Digest || progress.Len() > 0 {
		t.Errorf("the same recipe was built again: %s", progress.String())
	}
}

func TestBadRecipesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`pip = ["a"]`:                                  `"from" is required`,
		"from = \"base\"\npips = []":                   `Did you mean "pip"`,
		"from = \"mine\"\ndebian = [\"git\"]":          `need from = "base" or "data"`,
		"from = \"base\"\ndebian = [\"git,--x\"]":      "not the name of a Debian package",
		"from = \"base\"\npip = [\"--target=/x\"]":     "not a pip requirement",
		"from = \"base\"\npip = [\"absent.whl\"]":      "no such file",
		"from = \"base\"\npreload = [\"os; print()\"]": "cannot preload",
		"from = \"base\"\nenv = { \"A=B\" = \"c\" }":   "not the name of an environment variable",
		`from = "absent"`:                              "not installed",
		`from = "reports"`:                             "a name of its own",
	} {
		recipe, name, err := ReadRecipe(writeRecipe(t, t.TempDir(), text))
		if err == nil {
			_, err = newStore(t).BuildRecipe(t.Context(), name, recipe)
		}
		wantError(t, err, want)
	}
}
