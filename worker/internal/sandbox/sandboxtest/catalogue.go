package sandboxtest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

var (
	basePrograms = []string{"/usr/bin/python3", "/bin/bash", "/bin/sh", "/bin/cat"}
	unneeded     = regexp.MustCompile(`^(test|config-.*|idlelib|lib2to3|ensurepip|tkinter|distutils|pydoc_data|unittest|xml|.*-packages)$`)
)

// layer is an uncompressed tar.
type layer struct {
	diffID v1.Hash
	tar    []byte
}

func packLayer(t testing.TB, files map[string][]byte, headers map[string]*tar.Header) layer {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for name, content := range files {
		header := headers[name]
		if header == nil {
			header = &tar.Header{Mode: 0o755}
		}
		header.Name, header.Size = name, int64(len(content))
		must(t, w.WriteHeader(header))
		_, err := w.Write(content)
		must(t, err)
	}
	must(t, w.Close())
	return layer{v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(packed.Bytes()))}, packed.Bytes()}
}

// baseLayer is a small system made of the host's Python and shell, which any user can have with no store.
func baseLayer(t testing.TB) layer {
	found, err := exec.Command(basePrograms[0], "-I", "-c", "import os, _ctypes; print(os.path.dirname(os.__file__), _ctypes.__file__)").Output()
	hosttest.Need(t, err)
	standard, ctypes, _ := strings.Cut(strings.TrimSpace(string(found)), " ")
	libraries, err := exec.Command("ldd", append(slices.Clone(basePrograms), ctypes)...).Output()
	hosttest.Need(t, err)
	paths := slices.Concat(basePrograms, strings.Fields(string(libraries)))
	must(t, filepath.WalkDir(standard, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && unneeded.MatchString(entry.Name()) {
			return fs.SkipDir
		}
		paths = append(paths, path)
		return err
	}))
	files, headers := map[string][]byte{}, map[string]*tar.Header{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && filepath.IsAbs(path) {
			files[path], err = os.ReadFile(path)
			must(t, err)
			headers[path] = &tar.Header{Mode: int64(info.Mode().Perm()), ModTime: info.ModTime().Truncate(1e9)}
		}
	}
	return packLayer(t, files, headers)
}

// taskLayer tells one image from the rest, by /app/task.
func taskLayer(t testing.TB, task string) layer {
	return packLayer(t, map[string][]byte{"/app/task": []byte(task)}, nil)
}

// remote gives every image the same name, as tenants may.
func remote(layers ...layer) vmimages.Remote {
	var image vmimages.Remote
	for _, l := range layers {
		image.DiffIDs = append(image.DiffIDs, l.diffID)
	}
	image.Image = vmimages.Identify(fmt.Append(nil, image.DiffIDs), vmimages.Manifest{
		Languages: map[schema.Language]string{schema.Python: basePrograms[0], schema.Bash: basePrograms[1]}, WorkDir: "/app",
	})
	image.Name = "task"
	image.Open = func(_ context.Context, diffID v1.Hash) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(layers[slices.Index(image.DiffIDs, diffID)].tar)), nil
	}
	return image
}

// named returns the content of a file, in whichever folder.
func (l layer) named(t testing.TB, name string) []byte {
	for files := tar.NewReader(bytes.NewReader(l.tar)); ; {
		header, err := files.Next()
		hosttest.Need(t, err)
		if filepath.Base(header.Name) == name {
			content, err := io.ReadAll(files)
			must(t, err)
			return content
		}
	}
}
