package vmimages

import (
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func TestContentIsWhatWasInstalled(t *testing.T) {
	s, source := newStore(t), pythonImage(t, nil)
	image := install(t, s, "mine", source)
	config, diffIDs, open, err := s.Content(image)
	check(t, err)
	if string(config) != string(must(source.RawConfigFile())(t)) || len(diffIDs) != 2 {
		t.Fatalf("got %d layers and %s", len(diffIDs), config)
	}
	for _, diffID := range diffIDs {
		layer := must(open(diffID))(t)
		if got, _, err := v1.SHA256(layer); err != nil || got != diffID {
			t.Errorf("layer %s hashes to %s: %v", diffID, got, err)
		}
		check(t, layer.Close())
	}
	_, err = open(must(v1.NewHash(image.ID))(t))
	wantError(t, err, "has no layer")

	check(t, os.Remove(blobPath(s.Layout(image), diffIDs[1])))
	_, _, _, err = s.Content(image)
	wantError(t, err, "layer 2 is gone; install it again")
	check(t, os.RemoveAll(s.Layout(image)))
	_, _, _, err = s.Content(image)
	wantError(t, err, "layers are gone; install it again")
}

func TestAnImageKeepsItsWorkDir(t *testing.T) {
	s := newStore(t)
	startingIn := func(dir string) v1.Image {
		return must(mutate.Config(pythonImage(t, nil), v1.Config{WorkingDir: dir}))(t)
	}
	for given, want := range map[string]string{"": "", "/": "", "/..": "", "app": "/app", "/app//src/../": "/app"} {
		image := install(t, s, "from", startingIn(given))
		extended := must(s.BuildRecipe(t.Context(), "more", Recipe{From: "from", Env: map[string]string{"A": "b"}}))(t)
		if image.Manifest.WorkDir != want || extended.Manifest.WorkDir != want {
			t.Errorf("%q became %q, and %q under a recipe; want %q", given, image.Manifest.WorkDir, extended.Manifest.WorkDir, want)
		}
	}
	for _, bad := range []string{"/a\x00b", strings.Repeat("/a", longestPath)} {
		_, err := s.Import(t.Context(), saveLayout(t, startingIn(bad)), ImportOptions{Name: "bad"})
		wantError(t, err, "WORKDIR")
	}
}

func TestWhatNoSandboxCouldHoldIsRefused(t *testing.T) {
	for want, image := range map[string]v1.Image{
		"variables":             must(mutate.Config(pythonImage(t, nil), v1.Config{Env: []string{"A=" + strings.Repeat("\x01", 10<<10)}}))(t),
		`account file "passwd"`: pythonImage(t, map[string]string{"etc/passwd": strings.Repeat("x", 5<<20)}),
	} {
		_, err := newStore(t).Import(t.Context(), saveLayout(t, image), ImportOptions{Name: "bad"})
		wantError(t, err, want)
	}
}
