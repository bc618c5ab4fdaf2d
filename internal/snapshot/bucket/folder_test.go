package bucket_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/bucket"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

var acme = snapshot.Scope{Tenant: "acme", Tier: schema.TierProcess}

func chunkKey(name string) snapshot.Key {
	return snapshot.Key{Scope: acme, Kind: snapshot.Chunks, Name: name}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, address string) *bucket.Bucket {
	t.Helper()
	b, err := bucket.Open(t.Context(), address)
	check(t, err)
	t.Cleanup(func() { b.Close() })
	return b
}

func TestAFolderConforms(t *testing.T) {
	address := "file://" + t.TempDir() + "/new"
	snapshottest.Conform(t, open(t, address), open(t, address))
}

func TestMemoryConforms(t *testing.T) {
	b := open(t, "mem://")
	snapshottest.Conform(t, b, b)
}

func TestAnOversizedObjectIsNotRead(t *testing.T) {
	dir := t.TempDir()
	b := open(t, "file://"+dir)
	check(t, b.Put(t.Context(), chunkKey("a"), []byte("x")))
	check(t, os.Truncate(filepath.Join(dir, "process/acme/chunks/a"), 1<<40))
	if _, err := b.Get(t.Context(), chunkKey("a")); !errors.Is(err, snapshot.ErrDamaged) {
		t.Fatalf("got %v", err)
	}
}
