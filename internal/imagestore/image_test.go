package imagestore

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

func programs(t *testing.T, s Store, names ...string) v1.Hash {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range names {
		must(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755}))
	}
	must(t, w.Close())
	diffID, _, err := v1.SHA256(bytes.NewReader(out.Bytes()))
	must(t, err)
	_, err = s.PutLayer(t.Context(), diffID, &out)
	must(t, err)
	return diffID
}

func configOf(env []string, layers ...v1.Hash) []byte {
	raw, _ := json.Marshal(v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers", DiffIDs: layers}, Config: v1.Config{Env: env}})
	return raw
}

// overFleet is a tenant's image on a layer of the Fleet's.
func overFleet(t *testing.T) (own, fleet Store, image Image) {
	t.Helper()
	own = Store{Snapshots: snapshottest.New(t), Scope: scope}
	fleet = own
	fleet.Scope.Tenant = Fleet
	base := programs(t, fleet, "usr/bin/python3", "bin/bash", "usr/lib/dist-packages/numpy/__init__.py")
	top := programs(t, own, "opt/bin/node", "bin/.wh.bash")
	image, err := own.PutImage(t.Context(), configOf([]string{"PATH=/opt/bin", "HOME=/root"}, base, top, top), nil)
	must(t, err)
	return own, fleet, image
}

func TestAnExportedImageIsImportedAsTheSame(t *testing.T) {
	own, _, image := overFleet(t)
	want := vmimages.Manifest{
		Languages: map[schema.Language]string{schema.Python: "/usr/bin/python3", schema.JavaScript: "/opt/bin/node"},
		Preload:   []string{"numpy"}, Env: []string{"PATH=/opt/bin"},
	}
	found, err := own.Image(t.Context(), image.Digest)
	must(t, err)
	if !reflect.DeepEqual(found, image) || !reflect.DeepEqual(image.Manifest, want) {
		t.Fatalf("stored %+v and found %+v, want %+v", image.Image, found.Image, want)
	}

	var out bytes.Buffer
	file := filepath.Join(t.TempDir(), "image.tar")
	must(t, errors.Join(own.Export(t.Context(), image, "mine", &out), os.WriteFile(file, out.Bytes(), 0o600)))
	t.Setenv(vmimages.StoreEnv, t.TempDir())
	local, err := vmimages.OpenStore()
	must(t, err)
	imported, err := local.Import(t.Context(), file, vmimages.ImportOptions{Tag: "mine"})
	must(t, err)
	if imported.ID != image.ID || !reflect.DeepEqual(imported.Manifest, want) || imported.KeepsOwners && imported.Digest != image.Digest {
		t.Errorf("imported %+v, want %+v", imported, image.Image)
	}
}

func TestACopyKeepsEachLayerWithItsOwner(t *testing.T) {
	own, fleet, image := overFleet(t)
	for _, want := range []bool{true, false} {
		if copied, err := own.Copy(t.Context(), image, schema.TierMicroVM, 0); err != nil || copied != want {
			t.Fatalf("copied is %v, with error %v", copied, err)
		}
	}
	own.Scope.Tier, fleet.Scope.Tier = schema.TierMicroVM, schema.TierMicroVM
	_, err := own.Image(t.Context(), image.Digest)
	must(t, errors.Join(err, own.Export(t.Context(), image, "mine", io.Discard)))

	layers := image.Config.RootFS.DiffIDs
	_, err = fleet.Layer(t.Context(), layers[0])
	must(t, err)
	if _, err := fleet.PutImage(t.Context(), image.RawConfig, nil); !errors.Is(err, snapshot.ErrNotFound) {
		t.Errorf("an image of the fleet's on a tenant's layer gave %v", err)
	}
}

func TestInvalidImages(t *testing.T) {
	s := Store{Snapshots: snapshottest.New(t), Scope: scope}
	layer := programs(t, s, "bin/sh")
	for says, config := range map[string][]byte{
		"not OCI's":       []byte("FROM base"),
		"not for linux":   []byte(`{"os": "windows"}`),
		"may have 262144": make([]byte, MaxConfigBytes+1),
		"251 layers":      configOf(nil, slices.Repeat([]v1.Hash{layer}, MaxLayers+1)...),
		"no NUL":          configOf([]string{"A=\x00"}),
		"no python3":      configOf(nil, layer),
	} {
		if _, err := s.PutImage(t.Context(), config, []string{"numpy"}); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestADescriptionIsChecked(t *testing.T) {
	own, _, image := overFleet(t)
	for state, want := range map[string]error{`{"format": 1}`: snapshot.ErrDamaged, `{"format": 2, "config": {}}`: snapshot.ErrNewer} {
		_, _, err := own.Snapshots.Begin(scope).Commit(t.Context(), snapshot.Manifest{ID: imageID(image.Digest), State: []byte(state)})
		must(t, err)
		if _, err := own.Image(t.Context(), image.Digest); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", state, err, want)
		}
	}
}

// session saves files of 300,000 random bytes, and cuts at odd places.
func session(t *testing.T, s Store, headers ...tar.Header) *snapshot.Snapshot {
	t.Helper()
	var out bytes.Buffer
	files := tar.NewWriter(&out)
	for i, h := range headers {
		h.Size = 300_000
		must(t, files.WriteHeader(&h))
		_, err := files.Write(snapshottest.Noise(byte(i), int(h.Size)))
		must(t, err)
	}
	must(t, files.Close())
	w := s.Snapshots.Begin(s.Scope)
	part := w.Part(saved.FilesPart)
	for chunk := range slices.Chunk(out.Bytes(), 33_333) {
		_, err := part.Add(t.Context(), chunk)
		must(t, err)
	}
	m, _, err := w.Commit(t.Context(), snapshot.Manifest{})
	must(t, err)
	snap, err := s.Snapshots.Get(t.Context(), s.Scope, m.ID)
	must(t, err)
	return snap
}

func TestASessionsChangesBecomeALayerAtLittleCost(t *testing.T) {
	s := Store{Snapshots: snapshottest.New(t), Scope: scope}
	diffID, err := s.PutChanges(t.Context(), session(t, s, tar.Header{Name: "a"}, tar.Header{Name: "dev/shmoo"}, tar.Header{Name: "dev/shm/b"}))
	must(t, err)
	files, err := s.Files(t.Context(), diffID)
	must(t, err)
	if got, err := files.Glob("dev/*"); err != nil || !slices.Equal(got, []string{"/dev/shmoo"}) {
		t.Errorf("/dev has %v: %v", got, err)
	}
	layer, err := s.Layer(t.Context(), diffID)
	must(t, err)
	if added := layer.stored.StoredBytes; added > 40_000 {
		t.Errorf("the layer added %d bytes", added)
	}

	_, err = s.PutChanges(t.Context(), session(t, s, tar.Header{Name: "etc/.wh.passwd", PAXRecords: map[string]string{"SANDFLEET.literal": "1"}}))
	if !errors.Is(err, filetree.ErrUnusable) || !strings.Contains(err.Error(), "/etc/.wh.passwd") {
		t.Errorf("a file named as a whiteout gave %v", err)
	}
}
