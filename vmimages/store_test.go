package vmimages

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func newStore(t *testing.T) *Store { return &Store{dir: t.TempDir()} }

// stored lists the store's finished folders and its unfinished ones.
func stored(t *testing.T, s *Store) []string {
	all := must(filepath.Glob(filepath.Join(s.dir, "[dw]*", "*")))(t)
	return slices.DeleteFunc(all, func(path string) bool { return strings.HasSuffix(path, ".lock") })
}

func TestReadsAStoreOfFormat1(t *testing.T) {
	t.Setenv(StoreEnv, "testdata/store-v1")
	images := must(must(OpenStore())(t).List())(t)
	if len(images) != 1 || images[0].Name != "data" || images[0].Manifest.Languages[schema.JavaScript] != "/usr/bin/node" {
		t.Fatalf("got %+v", images)
	}
	// A digest that moved would make every tier derive its files again.
	if want := "sha256:9bc3f889d05ad29036b03814ad8bd4dfbbab0ba2e6a27f8c4d6a4a6ed1b07fe8"; images[0].Digest != want {
		t.Errorf("digest is %s, want %s", images[0].Digest, want)
	}
}

func TestGetSaysWhatToDo(t *testing.T) {
	s := newStore(t)
	check(t, os.Mkdir(filepath.Join(s.dir, "names"), 0o755))
	check(t, os.WriteFile(s.recordPath("newer"), []byte(`{"format": 3}`), 0o644))
	check(t, os.WriteFile(s.recordPath("torn"), []byte(`{"for`), 0o644))
	for name, want := range map[string]string{
		"data": "sandfleet image build data", "other": "sandfleet image import", "../x": "lower-case letters",
		"newer": "upgrade sandfleet", "torn": "install the image again",
	} {
		_, err := s.Get(name)
		wantError(t, err, want)
	}
}

func TestDeriveBuildsOnce(t *testing.T) {
	dir := t.TempDir()
	var builds atomic.Int32
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			got, err := (&Store{dir: dir}).Derive(t.Context(), "disk-sha256:ab", func(tmp string) error {
				builds.Add(1)
				return os.WriteFile(filepath.Join(tmp, "disk"), nil, 0o644)
			})
			if err != nil || !exists(filepath.Join(got, "disk")) {
				t.Errorf("got %s, %v", got, err)
			}
		})
	}
	callers.Wait()
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestDeriveKeepsNothingOfAFailureOrACrash(t *testing.T) {
	s := newStore(t)
	check(t, os.MkdirAll(filepath.Join(s.dir, "work", "key", "from-a-crash"), 0o755))
	failure := errors.New("failure")
	_, err := s.Derive(t.Context(), "key", func(tmp string) error {
		if entries, _ := os.ReadDir(tmp); len(entries) != 0 {
			t.Errorf("the build started with %v", entries)
		}
		return errors.Join(os.WriteFile(filepath.Join(tmp, "half"), nil, 0o644), failure)
	})
	if left := stored(t, s); !errors.Is(err, failure) || len(left) != 0 {
		t.Errorf("got %v, and %v left", err, left)
	}
	_, err = s.Derive(t.Context(), "../key", nil)
	wantError(t, err, "store key")
}

func TestDeriveStopsWaitingWithItsContext(t *testing.T) {
	s := newStore(t)
	must(s.Derive(t.Context(), "key", func(string) error {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := s.Derive(ctx, "key", nil); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		return nil
	}))(t)
}

func TestPruneSparesWhatIsNamedOrInUse(t *testing.T) {
	s := newStore(t)
	images := map[string]Image{}
	for _, name := range []string{"named", "running", "unused"} {
		images[name] = must(s.Import(t.Context(), saveLayout(t, pythonImage(t, map[string]string{"name": name})), ImportOptions{Name: name}))(t)
	}
	must(s.Root(t.Context(), images["running"]))(t)
	check(t, errors.Join(s.Remove("running"), s.Remove("unused")))
	wantError(t, s.Remove("unused"), "not installed")

	empty := func(string) error { return nil }
	kernel := must(s.Derive(t.Context(), "kernel", empty))(t)
	disk := must(s.Derive(t.Context(), "disk-"+images["running"].Digest, empty))(t)

	must(s.Prune(t.Context()))(t)
	if !exists(kernel) || !exists(disk) {
		t.Errorf("only %v is left", stored(t, s))
	}
	for name, image := range images {
		if want := name != "unused"; exists(s.Layout(image)) != want {
			t.Errorf("%s: want its files kept: %v", name, want)
		}
	}
}
