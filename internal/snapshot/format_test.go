package snapshot_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

// recorded is a bucket that format 1's first writer made. Its files never change.
// "full" has every field. "salted" has a chunk that is compressed, and was written during a sweep.
const recorded = "testdata/v1"

var (
	fullManifest = snapshot.Manifest{
		ID: "full", Name: "before the tests", Session: "s-1", Labels: map[string]string{"worker": "w-1"},
		Image: "data", ImageDigest: "sha256:0123", Limits: schema.Limits{MemoryMB: 512, DiskMB: 4096},
		CreatedAt: time.Date(2026, 12, 1, 2, 3, 4, 5, time.UTC), ExpiresAt: time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC),
		Memory: "process-0123", State: json.RawMessage(`{"cells":3}`),
	}
	saltedData = bytes.Repeat([]byte("this compresses "), 200)
)

// writeFull uses bytes that zstd keeps as they are, whatever its version.
func writeFull(ctx context.Context, s *snapshot.Store) {
	w := s.Begin(acme)
	check(w.Put(ctx, "memory", bytes.NewReader(noise(1, 20))))
	check(w.Put(ctx, "empty", bytes.NewReader(nil)))
	disk := w.Part("disk")
	must(disk.Add(ctx, noise(2, 30)))
	disk.Zeros(5 * mib)
	must(disk.Add(ctx, noise(1, 20)))
	_, _, err := w.Commit(ctx, fullManifest)
	check(err)
}

func openRecorded(t *testing.T) *snapshot.Store {
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS(recorded)))
	return snapshottest.Open(t, dir)
}

func TestSnapshotsOfFormat1OpenWhole(t *testing.T) {
	ctx, s := t.Context(), openRecorded(t)
	if done := must(s.Collect(ctx, acme.Tier, 0)); done.Chunks+done.Expired > 0 {
		t.Fatalf("collected %+v", done)
	}
	snap, want := must(s.Get(ctx, acme, "full")), fullManifest
	want.Format, want.Scope, want.StoredBytes = 1, acme, 181
	want.Parts = []snapshot.Part{{Name: "disk", Size: 5*mib + 50, Rows: 3}, {Name: "empty"}, {Name: "memory", Size: 20, Rows: 1}}
	if !reflect.DeepEqual(snap.Manifest, want) {
		t.Errorf("the manifest is\n%+v, want\n%+v", snap.Manifest, want)
	}
	for name, want := range map[string][]byte{"disk": slices.Concat(noise(2, 30), make([]byte, 5*mib), noise(1, 20)), "empty": nil, "memory": noise(1, 20)} {
		part := must(snap.Open(ctx, name))
		if !bytes.Equal(must(io.ReadAll(part)), want) {
			t.Errorf("part %s differs", name)
		}
		part.Close()
	}
	expect(t, s, acme, "salted", saltedData)
}

// Earlier releases must be able to read what this one calls format 1.
func TestFormat1IsWrittenAsItWasRecorded(t *testing.T) {
	ctx, b := t.Context(), newBackend()
	writeFull(ctx, b.store())
	keys := must(b.List(ctx, snapshot.Scope{Tier: acme.Tier}, ""))
	if len(keys) != 4 {
		t.Errorf("wrote %v, want two chunks, a table and a manifest", keys)
	}
	for _, key := range keys {
		got := essence(key, must(b.Get(ctx, key)))
		if want := essence(key, must(os.ReadFile(recorded+"/process/acme/"+string(key.Kind)+"/"+key.Name))); got != want {
			t.Errorf("%s is\n%q, want\n%q", key.Name, got, want)
		}
	}
}

// essence leaves out of an object what depends on how well zstd packs the table.
func essence(key snapshot.Key, data []byte) string {
	if key.Kind == snapshot.Manifests {
		return regexp.MustCompile(`("stored\w*":)\d+|[0-9a-f]{64}(\n)`).ReplaceAllString(string(data), "$1$2")
	}
	decoder := must(zstd.NewReader(nil))
	defer decoder.Close()
	return string(must(decoder.DecodeAll(data, nil)))
}

func TestLeasesKeepTheirShape(t *testing.T) {
	ctx, b, bodies := t.Context(), newBackend(), map[snapshot.Kind]string{}
	s := b.through(func(c call) error {
		err := c.do()
		if c.is("put", snapshot.Writers) || c.is("put", snapshot.Sweeps) {
			bodies[c.Kind] = string(must(b.Get(ctx, c.Key)))
		}
		return err
	}).store()
	must(save(ctx, s, acme, "a", pieces(1)))
	for _, name := range []string{"x", "y"} {
		check(b.Put(ctx, snapshot.Key{Scope: acme, Kind: snapshot.Chunks, Name: name}, []byte("garbage")))
	}
	must(s.Collect(ctx, acme.Tier, 0))
	if sweep := bodies["sweeps"]; bodies["writers"] != "sandfleet-lease 1\n" || sweep != "sandfleet-lease 1\nx\ny" && sweep != "sandfleet-lease 1\ny\nx" {
		t.Errorf("the leases are %q", bodies)
	}
}

func TestALaterFormatAsksForAnUpgradeAndKeepsItsChunks(t *testing.T) {
	ctx, b := t.Context(), newBackend()
	must(save(ctx, b.store(), acme, "a", pieces(1)))
	check(b.Put(ctx, manifestKey("a"), []byte("sandfleet-snapshot 2 anything\nat all")))
	fails(b.store().Get(ctx, acme, "a"))(t, snapshot.ErrNewer)
	fails(b.store().Collect(ctx, acme.Tier, 0))(t, snapshot.ErrNewer)
	must(b.Get(ctx, chunkKey(pieces(1))))
}
