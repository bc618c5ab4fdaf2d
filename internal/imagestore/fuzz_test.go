package imagestore

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"reflect"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/bucket"
	"github.com/sandfleet/sandfleet/vmimages"
)

func inMemory(t *testing.T) Store {
	backend, err := bucket.Open(t.Context(), "mem://")
	must(t, err)
	snapshots, err := snapshot.New(backend, snapshot.Options{})
	must(t, err)
	return Store{Snapshots: snapshots, Scope: scope}
}

// tarOf makes an entry of each line: a type flag, a name, and after a space the content or the link's target.
func tarOf(lines string) []byte {
	var out bytes.Buffer
	for line := range strings.SplitSeq(lines, "\n") {
		if line == "" {
			continue
		}
		name, rest, _ := strings.Cut(line[1:], " ")
		h := tar.Header{Typeflag: line[0], Name: name, Linkname: rest, Mode: 0o755}
		if h.Typeflag == tar.TypeReg {
			h.Linkname, h.Size = "", int64(len(rest))
		}
		if w := tar.NewWriter(&out); w.WriteHeader(&h) == nil { // The rest are not entries at all.
			_, _ = io.WriteString(w, rest)
			_ = w.Flush()
		}
	}
	return append(out.Bytes(), make([]byte, 2*tarBlock)...)
}

// A tenant's configuration and layer are refused by name, or give an image that reads back the same, and whose files can be read.
func FuzzImage(f *testing.F) {
	const config = `{"os":"linux","rootfs":{"type":"layers","diff_ids":["LAYER","LAYER"]},"config":{"Env":["PATH=/bin"],"WorkingDir":"/w"`
	const python = "5bin/\n0bin/python3 program\n0lib/dist-packages/numpy/x.py"
	f.Add(config+`}}`, python)
	f.Add(config+`},"created":"2026-01-01T00:00:00Z","history":[{"empty_layer":true}]}`, "0a one\n1b a\n2bin /\n0bin/node two\n0.wh.a\n0c/.wh..wh..opq")
	f.Add(config+`}}`, "2a b\n2b a\n0a/x\n0../y\n6fifo")
	f.Add(config+`,"Labels":{"sandfleet.language.x":"{\"detect\":[\"x\"],\"file\":\"main.x\",\"run\":[\"$TOOL\"]}"}}}`, "0bin/x program")
	f.Add(`{"os":"linux","rootfs":{"diff_ids":[null,"sha256:"]}}`, "")
	f.Add(`null`, "")
	f.Fuzz(func(t *testing.T, config, entries string) {
		ctx, s := t.Context(), inMemory(t)
		diffID, err := s.PutLayer(ctx, v1.Hash{}, bytes.NewReader(tarOf(entries)))
		var image Image
		if err == nil {
			image, err = s.PutImage(ctx, []byte(strings.ReplaceAll(config, "LAYER", diffID.String())), nil)
		}
		if errors.Is(err, ErrInvalid) || errors.Is(err, filetree.ErrUnusable) || errors.Is(err, snapshot.ErrNotFound) {
			return
		}
		must(t, err)
		found, err := s.Image(ctx, image.Digest)
		must(t, err)
		if found.Digest != image.Digest || !bytes.Equal(found.RawConfig, image.RawConfig) || !reflect.DeepEqual(found.Languages(), image.Languages()) {
			t.Errorf("stored %+v and found %+v", image.Image, found.Image)
		}
		must(t, s.Export(ctx, found, "tag", io.Discard))
		files, err := s.Files(ctx, found.Config.RootFS.DiffIDs...)
		must(t, err)
		files.Folders(func(name string) bool {
			if !fs.ValidPath(strings.ToValidUTF8(name[1:], "?")) || !files.IsFolder(name) {
				t.Errorf("it has the folder %q", name)
			}
			return true
		})
		for _, program := range found.Manifest.Languages {
			content, err := files.Open(ctx, program)
			must(t, err)
			got, err := io.ReadAll(content)
			if content.Close(); err != nil || !strings.Contains(entries, string(got)) {
				t.Errorf("%s holds %q, with error %v", program, got, err)
			}
		}
	})
}

// Any worker of a tier can write a description. It is refused by name, or is the image that its digest names.
func FuzzDescription(f *testing.F) {
	layer := v1.Hash{Algorithm: "sha256", Hex: strings.Repeat("0", 64)}
	config := configOf([]string{"A=b"}, layer)
	manifest := vmimages.Manifest{Env: []string{"A=b"}, Preload: []string{"numpy"}, WorkDir: "/w"}
	honest := vmimages.Identify(config, manifest)
	for _, d := range []description{{1, config, manifest, []int64{4096}}, {1, config, manifest, []int64{-1, 1 << 62}}, {2, nil, manifest, nil}} {
		state, _ := json.Marshal(d)
		f.Add(state)
	}
	f.Fuzz(func(t *testing.T, state []byte) {
		image, err := readDescription(snapshot.Manifest{ID: imageID(honest.Digest), State: state})
		if errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrNewer) {
			return
		}
		must(t, err)
		got, _ := json.Marshal(image.Manifest)
		want, _ := json.Marshal(manifest)
		if !bytes.Equal(image.RawConfig, config) || !bytes.Equal(got, want) {
			t.Errorf("the digest of %s passed for %s with %s", want, got, image.RawConfig)
		}
		if room := image.Room(Layer{layer, &snapshot.Snapshot{}}); room < 0 || room > filetree.MaxBytes {
			t.Errorf("its layer is to have %d bytes of room", room)
		}
	})
}
