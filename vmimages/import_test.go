package vmimages

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	continuity "github.com/containerd/continuity/fs"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

func newImage(t *testing.T, arch string, layers ...map[string]string) v1.Image {
	image := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: v1.Config{Env: []string{"PATH=/opt/venv/bin", "HOME=/root"}},
	}))(t)
	for _, files := range layers {
		var data bytes.Buffer
		w := tar.NewWriter(&data)
		for name, text := range files {
			check(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(text))}))
			must(w.Write([]byte(text)))(t)
		}
		check(t, w.Close())
		layer := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data.Bytes())), nil }))(t)
		image = must(mutate.AppendLayers(image, layer))(t)
	}
	return image
}

func pythonImage(t *testing.T, upper map[string]string) v1.Image {
	return newImage(t, runtime.GOARCH, map[string]string{
		"opt/venv/bin/python3": "", "usr/bin/python3": "", "bin/bash": "", "gone": "",
		"opt/venv/lib/python3.12/site-packages/numpy/__init__.py": "",
	}, upper)
}

// saveLayout writes an OCI layout whose images have the tags a, b and so on.
func saveLayout(t *testing.T, images ...v1.Image) string {
	dir := must(layout.Write(filepath.Join(t.TempDir(), "My.Image"), empty.Index))(t)
	for i, image := range images {
		check(t, dir.AppendImage(image, layout.WithAnnotations(map[string]string{tagAnnotation: string(rune('a' + i))})))
	}
	return string(dir)
}

func saveFile(t *testing.T, file string, write func(io.Writer) error) string {
	var data bytes.Buffer
	check(t, write(&data))
	path := filepath.Join(t.TempDir(), file)
	check(t, os.WriteFile(path, data.Bytes(), 0o644))
	return path
}

func TestEverySourceGivesTheSameImage(t *testing.T) {
	image := pythonImage(t, map[string]string{".wh.gone": "", "added": "text"})
	platforms := mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: newImage(t, "s390x"), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "s390x"}}},
		mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &hostPlatform}})
	dockerSave := func(w io.Writer) error { return tarball.Write(must(name.NewTag("x:1"))(t), image, w) }

	for kind, source := range map[string]func(*testing.T) string{
		"registry": func(t *testing.T) string {
			ref := hosttest.Registry(t) + "/team/my-image:1.0"
			check(t, remote.WriteIndex(must(name.NewTag(ref))(t), platforms))
			return ref
		},
		"docker save": func(t *testing.T) string { return saveFile(t, "my-image.tar", dockerSave) },
		"docker save, gzipped": func(t *testing.T) string {
			return saveFile(t, "my-image.tar.gz", func(w io.Writer) error {
				zipped := gzip.NewWriter(w)
				check(t, dockerSave(zipped))
				return zipped.Close()
			})
		},
		"layout": func(t *testing.T) string { return saveLayout(t, image) },
		"layout of several platforms": func(t *testing.T) string {
			dir := saveLayout(t)
			check(t, layout.Path(dir).AppendIndex(platforms))
			return dir
		},
		"tar of a layout": func(t *testing.T) string {
			return saveFile(t, "my-image.tar", func(w io.Writer) error {
				archive := tar.NewWriter(w)
				check(t, archive.AddFS(os.DirFS(saveLayout(t, image))))
				return archive.Close()
			})
		},
		"another store": func(t *testing.T) string {
			other, link := newStore(t), filepath.Join(t.TempDir(), "my-image")
			check(t, os.Symlink(other.Layout(must(other.Import(t.Context(), saveLayout(t, image), ImportOptions{}))(t)), link))
			return link
		},
	} {
		t.Run(kind, func(t *testing.T) {
			var progress strings.Builder
			s := newStore(t)
			s.Progress = &progress
			must(s.Import(t.Context(), source(t), ImportOptions{}))(t)

			got := must(s.Get("my-image"))(t)
			want := Manifest{
				Languages: map[schema.Language]string{schema.Python: "/opt/venv/bin/python3", schema.Bash: "/bin/bash"},
				Preload:   []string{"numpy"}, Env: []string{"PATH=/opt/venv/bin"},
			}
			if got.ID != must(image.ConfigName())(t).String() || !reflect.DeepEqual(got.Manifest, want) {
				t.Errorf("got %+v, want the image's own ID and %+v", got, want)
			}
			if root := must(s.Root(t.Context(), got))(t); exists(root+"/gone") || !exists(root+"/added") {
				t.Error("the upper layer was not applied")
			}
			if !strings.Contains(progress.String(), "Unpacking layer 2 of 2") {
				t.Errorf("progress was %q", progress.String())
			}
		})
	}
}

func TestTagChoosesAmongImages(t *testing.T) {
	first, second := pythonImage(t, nil), pythonImage(t, map[string]string{"second": ""})
	archive := saveFile(t, "two.tar", func(w io.Writer) error {
		return tarball.MultiWrite(map[name.Tag]v1.Image{must(name.NewTag("x:1"))(t): first, must(name.NewTag("x:2"))(t): second}, w)
	})
	for source, tag := range map[string]string{saveLayout(t, first, second): "b", archive: "x:2"} {
		_, err := newStore(t).Import(t.Context(), source, ImportOptions{})
		wantError(t, err, "choose with --tag")
		got := must(newStore(t).Import(t.Context(), source, ImportOptions{Tag: tag, Preload: []string{"a.b"}}))(t)
		if got.ID != must(second.ConfigName())(t).String() || !slices.Equal(got.Manifest.Preload, []string{"a.b"}) {
			t.Errorf("%s gave %+v", source, got)
		}
	}
}

func TestAFailedImportChangesNothing(t *testing.T) {
	s := newStore(t)
	before := must(s.Import(t.Context(), saveLayout(t, pythonImage(t, nil)), ImportOptions{Name: "app"}))(t)
	folders := stored(t, s)

	swapped := pythonImage(t, map[string]string{"a": "1"})
	damaged, layers := saveLayout(t, swapped), must(swapped.Layers())(t)
	check(t, continuity.CopyFile(blobPath(damaged, must(layers[1].Digest())(t)), blobPath(damaged, must(layers[0].Digest())(t))))
	text := saveFile(t, "notes.txt", func(w io.Writer) error { _, err := io.WriteString(w, "no tar"); return err })

	for source, want := range map[string]string{
		damaged: "layer 2 is damaged",
		saveLayout(t, pythonImage(t, map[string]string{"../out": ""})): "outside the image's root",
		saveLayout(t, newImage(t, "s390x")):                            "linux/s390x",
		text:                                                           "not a whole archive",
		t.TempDir():                                                    "index.json",
		"missing.tar":                                                  "no such file",
		"Not A Reference":                                              "no file, folder or registry reference",
		hosttest.Registry(t) + "/absent":                               "MANIFEST_UNKNOWN",
	} {
		_, err := s.Import(t.Context(), source, ImportOptions{Name: "app"})
		wantError(t, err, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Import(ctx, saveLayout(t, swapped), ImportOptions{Name: "app"})
	wantError(t, err, "canceled")

	if after := must(s.Get("app"))(t); after.Digest != before.Digest || !slices.Equal(stored(t, s), folders) {
		t.Errorf("now %+v in %v; before, %+v in %v", after, stored(t, s), before, folders)
	}
}
