package folders

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

func open(t *testing.T, limit int64) *Cache {
	t.Helper()
	c, err := New(t.TempDir(), limit)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Settle)
	return c
}

func TestTheOldestIdleFolderGoesFirst(t *testing.T) {
	const mib = 1 << 20
	c := open(t, 3*mib+mib/2)
	var made []string
	get := func(key string) func() {
		_, release, err := c.Get(t.Context(), key, func(dir string) error {
			made = append(made, key)
			return os.WriteFile(filepath.Join(dir, "file"), slices.Repeat([]byte{1}, mib), 0o600)
		})
		if err != nil {
			t.Fatal(err)
		}
		return release
	}
	get("held")
	for _, key := range []string{"a", "b", "a", "c", "a", "b", "held"} {
		get(key)()
	}
	c.Settle()
	left, _ := os.ReadDir(c.dir)
	if want := []string{"held", "a", "b", "c", "b"}; !slices.Equal(made, want) || len(left) != 3 || c.Used()/mib != 3 {
		t.Errorf("made %v, want %v; %d folders take %d bytes", made, want, len(left), c.Used())
	}
}

func TestWaitersShareOneAttemptAndOutliveAFailure(t *testing.T) {
	c := open(t, 0)
	synctest.Test(t, func(t *testing.T) {
		outcomes, results := make(chan error), make(chan error, 9)
		var callers sync.WaitGroup
		call := func(ctx context.Context) {
			callers.Go(func() {
				_, _, err := c.Get(ctx, "key", func(string) error { return <-outcomes })
				results <- err
			})
			synctest.Wait()
		}
		for range 8 {
			call(t.Context())
		}
		ended, end := context.WithCancel(t.Context())
		call(ended)
		end()
		if err := <-results; !errors.Is(err, context.Canceled) {
			t.Errorf("the caller that left got %v", err)
		}
		outcomes <- fs.ErrClosed
		if err := <-results; !errors.Is(err, fs.ErrClosed) {
			t.Errorf("the first got %v", err)
		}
		outcomes <- nil
		callers.Wait()
		for range 7 {
			if err := <-results; err != nil {
				t.Error(err)
			}
		}
	})
	if left, _ := os.ReadDir(c.dir); len(left) != 1 {
		t.Errorf("%d folders, want 1", len(left))
	}
}
