package vmimages

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// rootsStore returns a store whose images keep their owners.
func rootsStore(t *testing.T) *Store {
	hosttest.Need(t, rootfs.CanStack(t.TempDir()))
	return newStore(t)
}

// usersStore returns a store that belongs to an ordinary user.
func usersStore(t *testing.T) *Store {
	s := newStore(t)
	if os.Geteuid() == 0 {
		check(t, os.Chown(s.dir, 1234, 1234))
	}
	return s
}

func install(t *testing.T, s *Store, name string, image v1.Image) Image {
	t.Helper()
	return must(s.Import(t.Context(), saveLayout(t, image), ImportOptions{Name: name}))(t)
}

// withLayer returns image with one more layer.
func withLayer(t *testing.T, image v1.Image, files map[string]string) v1.Image {
	return must(mutate.AppendLayers(image, must(newImage(t, runtime.GOARCH, files).Layers())(t)...))(t)
}

// shown returns the text of a file in the stack of an image's layers.
func shown(t *testing.T, s *Store, image Image, name string) (text string) {
	t.Helper()
	check(t, s.View(t.Context(), image, func(root string) error {
		data, err := os.ReadFile(filepath.Join(root, name))
		text = string(data)
		return err
	}))
	return text
}

// kinds counts the store's folders by the first word of their keys.
func kinds(t *testing.T, s *Store) map[string]int {
	count := map[string]int{}
	for _, path := range stored(t, s) {
		kind, _, _ := strings.Cut(filepath.Base(path), "-")
		count[kind]++
	}
	return count
}

func TestImagesShareLayersUntilTheLastIsPruned(t *testing.T) {
	s, parent := rootsStore(t), newImage(t, runtime.GOARCH, map[string]string{"shared": "all"})
	images := map[string]Image{}
	for _, name := range []string{"named", "running", "unused"} {
		images[name] = install(t, s, name, withLayer(t, parent, map[string]string{"own": name}))
	}
	if got := kinds(t, s); got["layer1"] != 4 || got["blob"] != 4 || got["root1"] != 0 {
		t.Errorf("three images with one parent are stored as %v", got)
	}
	diffID := must(parent.ConfigFile())(t).RootFS.DiffIDs[0]
	if !os.SameFile(must(os.Stat(blobPath(s.Layout(images["named"]), diffID)))(t), must(os.Stat(blobPath(s.Layout(images["unused"]), diffID)))(t)) {
		t.Error("each layout has its own copy of the parent")
	}

	running := must(s.Layers(t.Context(), images["running"]))(t)
	check(t, s.Remove("running"))
	check(t, s.Remove("unused"))
	must(s.Prune(t.Context()))(t)
	if got := kinds(t, s); got["layer1"] != 3 || got["blob"] != 3 || got["last1"] != 2 || got["oci"] != 2 {
		t.Errorf("two images are left as %v", got)
	}
	check(t, s.Remove("named"))
	must(s.Prune(t.Context()))(t)
	if got := kinds(t, s); got["layer1"] != 2 || len(running) != 3 || slices.ContainsFunc(running, func(dir string) bool { return !exists(dir) }) {
		t.Errorf("the running image has %v, and the store %v", running, got)
	}
	if got := shown(t, s, images["running"], "shared") + shown(t, s, images["running"], "own"); got != "allrunning" {
		t.Errorf("the running image shows %q", got)
	}
}

func TestOnlyRootReachesLayers(t *testing.T) {
	s := rootsStore(t)
	for _, layer := range must(s.Layers(t.Context(), install(t, s, "app", pythonImage(t, nil))))(t) {
		top, parent := must(os.Stat(layer))(t).Mode(), must(os.Stat(filepath.Dir(layer)))(t).Mode()
		if top != fs.ModeDir|0o755 || parent != fs.ModeDir|0o700 {
			t.Errorf("%s is %v, in a folder that is %v", layer, top, parent)
		}
	}
}

func TestAUsersStoreHasOneFlattenedLayer(t *testing.T) {
	s := usersStore(t)
	image := install(t, s, "app", pythonImage(t, nil))
	layers := must(s.Layers(t.Context(), image))(t)
	if image.KeepsOwners || !slices.Equal(layers, []string{must(s.Root(t.Context(), image))(t)}) {
		t.Errorf("got %v for %+v", layers, image)
	}
}

func TestTheHighestOfManyLayersShareAFolder(t *testing.T) {
	hosttest.Long(t)
	var layers []map[string]string
	for i := range MaxLayers + 2 {
		layers = append(layers, map[string]string{"last": strconv.Itoa(i), strconv.Itoa(i): "here"})
	}
	s := rootsStore(t)
	image := install(t, s, "deep", newImage(t, runtime.GOARCH, layers...))
	if got := len(must(s.Layers(t.Context(), image))(t)); got != MaxLayers {
		t.Errorf("got %d folders", got)
	}
	if got := shown(t, s, image, "last"); got != strconv.Itoa(MaxLayers+1) {
		t.Errorf("the highest layer is %s", got)
	}
	for _, i := range []int{0, MaxLayers - 3, MaxLayers - 2, MaxLayers} {
		shown(t, s, image, strconv.Itoa(i))
	}
}

func TestAStandInNeedsOnlyTheRecord(t *testing.T) {
	home, s := newStore(t), newStore(t)
	install(t, home, "app", pythonImage(t, nil))
	check(t, os.CopyFS(filepath.Join(s.dir, "names"), os.DirFS(filepath.Join(home.dir, "names"))))
	image := must(s.Get("app"))(t)
	check(t, os.MkdirAll(s.StandIn(image), 0o755))
	if layers := must(s.Layers(t.Context(), image))(t); !slices.Equal(layers, []string{s.StandIn(image)}) {
		t.Errorf("got %v", layers)
	}
}

func TestAnImageNeedsNoInterpreter(t *testing.T) {
	s := newStore(t)
	for name, image := range map[string]v1.Image{
		"static": newImage(t, runtime.GOARCH, map[string]string{"app": ""}), "empty": newImage(t, runtime.GOARCH),
	} {
		got := install(t, s, name, image)
		if len(got.Manifest.Languages) != 0 || !strings.HasSuffix(shown(t, s, got, "etc/passwd"), "/home/user:/bin/sh\n") {
			t.Errorf("got %+v", got)
		}
		_, err := s.Import(t.Context(), saveLayout(t, image), ImportOptions{Preload: []string{"numpy"}})
		wantError(t, err, "cannot preload numpy")
		_, err = s.BuildRecipe(t.Context(), "more", Recipe{From: name, Pip: []string{"tabulate"}})
		wantError(t, err, "has no Python")
	}
}
