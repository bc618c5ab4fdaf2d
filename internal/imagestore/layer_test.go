package imagestore

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

var scope = snapshot.Scope{Tenant: "a", Tier: schema.TierProcess}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// layerOf has a large file, a hole, and last a file with the given name.
func layerOf(t *testing.T, name string) (v1.Hash, []byte) {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for i, content := range [][]byte{snapshottest.Noise(1, 3<<20), make([]byte, 3<<20), []byte("last")} {
		must(t, w.WriteHeader(&tar.Header{Name: []string{"noise", "zeros", name}[i], Size: int64(len(content))}))
		_, err := w.Write(content)
		must(t, err)
	}
	must(t, w.Close())
	diffID, _, err := v1.SHA256(bytes.NewReader(out.Bytes()))
	must(t, err)
	return diffID, out.Bytes()
}

func TestAnotherHostReadsALayerWholeOrByFile(t *testing.T) {
	dir := t.TempDir()
	diffID, data := layerOf(t, "etc/last")
	if got, err := (Store{Snapshots: snapshottest.Open(t, dir), Scope: scope}).PutLayer(t.Context(), v1.Hash{}, bytes.NewReader(data)); err != nil || got != diffID {
		t.Fatalf("stored %v, with error %v", got, err)
	}

	there := Store{Snapshots: snapshottest.Open(t, dir), Scope: scope}
	layer, err := there.Layer(t.Context(), diffID)
	must(t, err)
	tree, err := filetree.Merge(t.Context(), layer)
	must(t, err)
	file, err := tree.Open(t.Context(), "/etc/last")
	must(t, err)
	defer file.Close()
	must(t, iotest.TestReader(file, []byte("last")))

	whole, err := layer.Open(t.Context())
	must(t, err)
	defer whole.Close()
	if got, err := io.ReadAll(whole); err != nil || !bytes.Equal(got, data) {
		t.Errorf("read %d bytes of %d: %v", len(got), len(data), err)
	}
	there.Scope.Tenant = "b"
	if _, err := there.Layer(t.Context(), diffID); !errors.Is(err, snapshot.ErrNotFound) {
		t.Errorf("another tenant got %v", err)
	}
}

func TestARefusedLayerIsNotStored(t *testing.T) {
	good, data := layerOf(t, "last")
	escaping, outside := layerOf(t, "../last")
	for name, c := range map[string]struct {
		diffID  v1.Hash
		content io.Reader
		quota   int64
		want    error
	}{
		"another digest":        {escaping, bytes.NewReader(data), 0, ErrDigest},
		"cut short":             {good, bytes.NewReader(data[:1<<20]), 0, ErrDigest},
		"an entry that escapes": {escaping, bytes.NewReader(outside), 0, filetree.ErrUnusable},
		"a broken upload":       {good, io.MultiReader(bytes.NewReader(data[:1<<20]), iotest.ErrReader(fs.ErrClosed)), 0, fs.ErrClosed},
		"past the quota":        {good, bytes.NewReader(data), 1 << 20, snapshot.ErrQuota},
	} {
		store := Store{Snapshots: snapshottest.New(t), Scope: scope, Quota: c.quota}
		if _, err := store.PutLayer(t.Context(), c.diffID, c.content); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		if _, err := store.Layer(t.Context(), c.diffID); !errors.Is(err, snapshot.ErrNotFound) {
			t.Errorf("%s: finding it gave %v", name, err)
		}
	}
}

func TestALayerThatWasSwappedFailsAtItsEnd(t *testing.T) {
	store := Store{Snapshots: snapshottest.New(t), Scope: scope}
	diffID, _ := layerOf(t, "last")
	_, other := layerOf(t, "other")
	w := store.Snapshots.Begin(scope)
	must(t, w.Put(t.Context(), tarPart, bytes.NewReader(other)))
	_, _, err := w.Commit(t.Context(), snapshot.Manifest{ID: layerID(diffID)})
	must(t, err)

	layer, err := store.Layer(t.Context(), diffID)
	must(t, err)
	content, err := layer.Open(t.Context())
	must(t, err)
	defer content.Close()
	if _, err := io.Copy(io.Discard, content); !errors.Is(err, ErrDigest) {
		t.Errorf("got %v", err)
	}
}

func TestUploadingALayerAgainMendsItOnEveryTier(t *testing.T) {
	dir := t.TempDir()
	store := Store{Snapshots: snapshottest.Open(t, dir), Scope: scope}
	diffID, data := layerOf(t, "last")
	send := func() {
		_, err := store.PutLayer(t.Context(), diffID, bytes.NewReader(data))
		must(t, err)
		image, err := store.PutImage(t.Context(), configOf(nil, diffID), nil)
		must(t, err)
		_, err = store.Copy(t.Context(), image, schema.TierMicroVM, 0)
		must(t, err)
	}
	read := func(tier schema.Tier) error {
		layer, err := Store{Snapshots: snapshottest.Open(t, dir), Scope: snapshot.Scope{Tenant: scope.Tenant, Tier: tier}}.Layer(t.Context(), diffID)
		if err != nil {
			return err
		}
		content, err := layer.Open(t.Context())
		if err == nil {
			defer content.Close()
			_, err = io.Copy(io.Discard, content)
		}
		return err
	}
	send()
	chunks, err := filepath.Glob(filepath.Join(dir, "*", "*", "chunks", "*"))
	must(t, err)
	for i, chunk := range chunks {
		if must(t, os.Remove(chunk)); i%2 == 0 {
			must(t, os.WriteFile(chunk, []byte("damaged"), 0o600))
		}
	}
	if read(scope.Tier) == nil || read(schema.TierMicroVM) == nil {
		t.Fatal("the damage went unnoticed")
	}
	send()
	must(t, errors.Join(read(scope.Tier), read(schema.TierMicroVM)))
}
