package vmimages

import (
	"archive/zip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// built returns an image that `make images` put in the user's store.
func built(t *testing.T, name string) (*Store, Image) {
	s := must(OpenStore())(t)
	image, err := s.Get(name)
	hosttest.Need(t, err)
	return s, image
}

// inImage runs a shell script as the root of a private copy of an image.
func inImage(t *testing.T, s *Store, image Image, script string) (output string) {
	t.Helper()
	hosttest.Need(t, exec.Command("unshare", "--map-root-user", "--mount", "true").Run())
	in := installation{store: s, dir: t.TempDir(), keepsOwners: image.KeepsOwners}
	check(t, in.writeChange(t.Context(), image, os.DevNull, func(c chroot) error {
		err := c.run(t.Context(), "sh", []string{"HOME=/tmp", "LANG=C.UTF-8", "PATH=" + defaultPath}, "sh", "-ec", "rm /tmp/settings; exec 3>/tmp/.out >&3 2>&3; "+script)
		data, _ := os.ReadFile(filepath.Join(c.tmp, ".out"))
		if output = string(data); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}))
	return output
}

// eachBuilt runs a test on a standard image, and on its Debian 13 twin if that is installed.
func eachBuilt(t *testing.T, name string, test func(*testing.T, *Store, Image)) {
	s, image := built(t, name)
	t.Run(name, func(t *testing.T) { test(t, s, image) })
	if twin, err := s.Get(name + "-13"); err == nil {
		t.Run(twin.Name, func(t *testing.T) { test(t, s, twin) })
	}
}

func needOwners(t *testing.T, image Image) {
	if !image.KeepsOwners {
		t.Skip("only the images of root's store keep their owners")
	}
}

func TestDataImageIsReadyToRun(t *testing.T) {
	eachBuilt(t, "data", func(t *testing.T, s *Store, image Image) {
		out := inImage(t, s, image, `touch /tmp/.start; fc-list >/dev/null; find /var/cache/fontconfig /tmp/.cache -newer /tmp/.start -printf 'fontconfig wrote %p\n' || true
			python -v -c 'import jinja2, openpyxl, requests, scipy.stats, `+strings.Join(image.Manifest.Preload, ", ")+`'
			node -v; curl -V; pip -V; git --version`)
		for _, sign := range []string{"bytecode is stale", "could not create", "# created ", "fontconfig wrote"} {
			if i := strings.Index(out, sign); i >= 0 {
				t.Errorf("a cache is stale: %.200s", out[i:])
			}
		}
	})
}

func TestMatplotlibDrawsCJKByDefault(t *testing.T) {
	const program = `
import io, matplotlib.pyplot as plt
def draw(title, kind="raw"):
    figure, out = plt.figure(), io.BytesIO()
    figure.gca().set_title(title)
    figure.savefig(out, format=kind)
    return out.getvalue()
for kind in "png", "svg", "pdf":
    draw("销售额 銷售額 売上グラフです 매출 그래프", kind)
plt.rcdefaults()
assert len({draw(glyph) for glyph in "销售グで매출"}) == 6
latin = draw("Sales, 2 × 3 é")
plt.rcParams["font.family"] = "DejaVu Sans"
assert latin == draw("Sales, 2 × 3 é")
`
	eachBuilt(t, "data", func(t *testing.T, s *Store, image Image) {
		if out := inImage(t, s, image, "MPLBACKEND=Agg MPLCONFIGDIR=/var/cache/matplotlib python -c '"+program+"'"); out != "" {
			t.Errorf("matplotlib complained:\n%s", out)
		}
	})
}

func TestBuiltImagesHoldNothingOfTheHost(t *testing.T) {
	for _, name := range []string{"base", "data"} {
		eachBuilt(t, name, func(t *testing.T, s *Store, image Image) {
			out := inImage(t, s, image, `find /etc/apt/sources.list /etc/pip.conf /usr/local/share/ca-certificates /var/log /var/lib/apt/lists -type f ! -name lock 2>/dev/null || true
				grep -rh :// /etc/apt/sources.list.d /etc/apt/apt.conf.d`)
			if want := "URIs: http://deb.debian.org/debian\nURIs: http://deb.debian.org/debian-security\n"; out != want {
				t.Errorf("got\n%swant only\n%s", out, want)
			}
		})
	}
}

// debianRepository is a script that makes a repository in /tmp/repo. Its package
// greeter asks a question and starts a service, as a server's does.
const debianRepository = `mkdir -p /tmp/repo /tmp/p/DEBIAN /tmp/p/etc/init.d; cd /tmp/p
printf 'Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: Test <test@example.com>\nDepends: python3, debconf\nDescription: test\n' >DEBIAN/control
printf 'Template: greeter/name\nType: string\nDefault: unasked\nDescription: Name?\n' >DEBIAN/templates
printf '#!/bin/sh\ntouch /started\n' >etc/init.d/greeter
printf '#!/bin/sh\n. /usr/share/debconf/confmodule\ndb_input critical greeter/name; db_go; db_get greeter/name\necho $RET >/answer\ninvoke-rc.d greeter start\n' >DEBIAN/postinst
chmod 755 DEBIAN/postinst etc/init.d/greeter
dpkg-deb --build . /tmp/repo/greeter.deb; cd /tmp/repo
{ cat ../p/DEBIAN/control; echo Filename: greeter.deb; stat -c 'Size: %s' greeter.deb; echo SHA256: $(sha256sum <greeter.deb | head -c 64); } >Packages
`

func TestAptInstallsQuietly(t *testing.T) {
	for _, name := range []string{"base", "data"} {
		eachBuilt(t, name, func(t *testing.T, s *Store, image Image) {
			needOwners(t, image)
			out := inImage(t, s, image, debianRepository+`
				rm /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/tmp/repo ./' >/etc/apt/sources.list
				apt-get update; apt-get check; echo typed | apt-get install -y greeter
				test ! -e /started; echo answer: $(cat /answer) audit: $(dpkg --audit | wc -l)
				stat -c '%A %u:%g %n' /usr/bin/sudo /workspace; visudo -cq`)
			for _, want := range []string{"answer: unasked audit: 0", "policy-rc.d denied", "-rwsr-xr-x 0:0 /usr/bin/sudo", "drwxr-xr-x 1000:1000 /workspace"} {
				if !strings.Contains(out, want) || strings.Contains(out, "debconf:") {
					t.Fatalf("want %q and no word from debconf in:\n%s", want, out)
				}
			}
		})
	}
}

func wantSudo(t *testing.T, s *Store, image Image) {
	needOwners(t, image)
	out := inImage(t, s, image, `http_proxy=http://proxy:1/ PYTHONPATH=/x setpriv --reuid 1000 --regid 1000 --clear-groups \
		sudo -n sh -c 'echo $(id -u) $HOME $http_proxy $PYTHONPATH'`)
	if want := "0 /root http://proxy:1/ /x\n"; out != want {
		t.Errorf("got %q, want %q", out, want)
	}
}

func TestSudoKeepsTheCallersVariables(t *testing.T) {
	eachBuilt(t, "base", wantSudo)
	eachBuilt(t, "data", wantSudo)
}

func TestSudoNeedsNoShadowFile(t *testing.T) {
	home, base := built(t, "base")
	s := rootsStore(t)
	wantSudo(t, s, install(t, s, "bare", withLayer(t, must(findInLayout(home.Layout(base), ""))(t), map[string]string{"etc/.wh.shadow": ""})))
}

func writeRecipe(t *testing.T, dir, text string) string {
	path := filepath.Join(dir, "reports.hcl")
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestRecipeAddsAWheel(t *testing.T) {
	t.Run("root's store", func(t *testing.T) { testRecipeAddsAWheel(t, rootsStore(t)) })
	t.Run("a user's store", func(t *testing.T) {
		hosttest.Long(t)
		testRecipeAddsAWheel(t, usersStore(t))
	})
}

func testRecipeAddsAWheel(t *testing.T, s *Store) {
	home, base := built(t, "base")
	hosttest.Need(t, exec.Command("unshare", "--map-root-user", "--mount", "true").Run())
	parent := must(s.Import(t.Context(), home.Layout(base), ImportOptions{Name: "imported"}))(t)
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
	if out := inImage(t, s, image, "python3 -v -c 'import greet, json'"); !strings.Contains(out, "hello\n") || strings.Contains(out, "stale") {
		t.Errorf("want a greeting from compiled modules, got:\n%s", out)
	}
	layers := must(s.Layers(t.Context(), image))(t)
	for _, layer := range layers {
		if entries, _ := os.ReadDir(layer + "/tmp"); len(entries) > 0 {
			t.Errorf("the build left %v in /tmp", entries)
		}
	}
	if shared := must(s.Layers(t.Context(), parent))(t)[0]; image.KeepsOwners && (len(layers) != 3 || layers[0] != shared) {
		t.Errorf("got %v, want a layer on %s", layers, shared)
	}

	var progress strings.Builder
	s.Progress = &progress
	if again := must(s.BuildRecipe(t.Context(), name, recipe))(t); again.Digest != image.Digest || progress.Len() > 0 {
		t.Errorf("the same recipe was built again: %s", progress.String())
	}
}

func TestRecipeSaysWhenPipIsMissing(t *testing.T) {
	home, base := built(t, "base")
	s := rootsStore(t)
	install(t, s, "bare", withLayer(t, must(findInLayout(home.Layout(base), ""))(t), map[string]string{"usr/lib/python3/dist-packages/.wh.pip": ""}))
	_, err := s.BuildRecipe(t.Context(), "more", Recipe{From: "bare", Pip: []string{"tabulate"}})
	wantError(t, err, `/usr/bin/python3 in the image "bare" has no pip`)
}

func TestRecipeAddsADebianPackageAsALayer(t *testing.T) {
	home, base := built(t, "base")
	needOwners(t, base)
	mirror := t.TempDir()
	archive := inImage(t, home, base, "{ "+debianRepository+"} >/dev/null; tar -c . | base64")
	check(t, rootfs.Tree{Dir: mirror}.Apply(t.Context(), base64.NewDecoder(base64.StdEncoding, strings.NewReader(archive))))
	// The repository stands alone, so it also lists what its package depends on.
	index := string(must(os.ReadFile(mirror + "/Packages"))(t))
	for _, name := range []string{"python3", "debconf"} {
		index += "\nPackage: " + name + "\nVersion: 0\nArchitecture: all\nFilename: absent.deb\nSize: 1\n"
	}
	check(t, os.WriteFile(mirror+"/Packages", []byte(index), 0o644))
	server := httptest.NewServer(http.FileServer(http.Dir(mirror)))
	defer server.Close()
	t.Setenv(MirrorEnv, "deb [trusted=yes] "+server.URL+" ./")

	s := rootsStore(t)
	must(s.Import(t.Context(), home.Layout(base), ImportOptions{Name: "base"}))(t)
	check(t, s.write("base", must(home.read("base"))(t)))
	image := must(s.BuildRecipe(t.Context(), "more", Recipe{From: "base", Debian: []string{"greeter"}}))(t)
	layers := must(s.Layers(t.Context(), image))(t)
	if len(layers) != 3 || layers[0] != must(s.Layers(t.Context(), base))(t)[0] || !exists(layers[1]+"/etc/init.d/greeter") {
		t.Errorf("got %v, want the package in a layer on base", layers)
	}
	if out := inImage(t, s, image, "cat /answer; grep -rl "+server.URL+" /etc /var || true"); out != "unasked\n" {
		t.Errorf("got %q, want the package set up and no trace of the mirror", out)
	}
	_, err := s.BuildRecipe(t.Context(), "more", Recipe{From: "base", Debian: []string{"absent"}})
	wantError(t, err, "Unable to locate package absent")
}

func TestBadRecipesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`pip = ["a"]`:                                  `"from" is required`,
		"from = \"base\"\npips = []":                   `Did you mean "pip"`,
		"from = \"mine\"\ndebian = [\"git\"]":          "need from to be one of base",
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
