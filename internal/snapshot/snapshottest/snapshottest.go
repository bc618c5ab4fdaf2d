// Package snapshottest opens real snapshot stores for tests.
package snapshottest

import (
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/bucket"
)

// New returns a Store on a temporary folder.
func New(t testing.TB) *snapshot.Store { return Open(t, t.TempDir()) }

// Open returns a Store on the bucket in dir, with a cache of its own. Two on one
// folder stand for two workers that share no files. Chunks are the files
// dir/TIER/TENANT/chunks/*.
func Open(t testing.TB, dir string) *snapshot.Store {
	t.Helper()
	b, err := bucket.OpenFolder(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return On(t, b)
}

// On returns a Store on any back end, with a cache of its own.
func On(t testing.TB, backend snapshot.Backend) *snapshot.Store {
	t.Helper()
	store, err := snapshot.New(backend, snapshot.Options{CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return store
}
