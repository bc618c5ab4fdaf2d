package registry

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	server "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a registry on loopback, and a store to pull into.
type rig struct {
	Puller
	*httptest.Server
	blobs atomic.Int64
	// before, if set, sees each request first, and reports whether it has answered.
	before atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func newRig(t *testing.T) *rig {
	store := imagestore.Store{Snapshots: snapshottest.New(t), Scope: snapshot.Scope{Tenant: "a", Tier: schema.TierProcess}}
	r := &rig{Puller: Puller{Store: store, Architecture: "arm64", Log: func(line string) { t.Log(line) }}}
	handler := server.New(server.Logger(log.New(io.Discard, "", 0)))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet && strings.Contains(req.URL.Path, "/blobs/") {
			r.blobs.Add(1)
		}
		if before := r.before.Load(); before == nil || !(*before)(w, req) {
			handler.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *rig) ref(name string) Reference { return must(Parse(r.Listener.Addr().String() + "/" + name)) }

func (r *rig) push(t *testing.T, name string, image remote.Taggable) Reference {
	t.Helper()
	if err := remote.Push(r.ref(name).Reference, image); err != nil {
		t.Fatal(err)
	}
	return r.ref(name)
}

func imageFor(architecture string) v1.Image {
	image := must(random.Image(1000, 2))
	config := must(image.ConfigFile()).DeepCopy()
	config.OS, config.Architecture = "linux", architecture
	return must(mutate.ConfigFile(image, config))
}

func refused(t *testing.T, err error, code schema.Code, says string) {
	t.Helper()
	if refusal, ok := errors.AsType[*schema.Error](err); !ok || refusal.Code != code || !strings.Contains(refusal.Message, says) {
		t.Errorf("got %v, want %s with %q", err, code, says)
	}
}

func TestOnlyTheFleetsArchitectureAndNewLayersAreFetched(t *testing.T) {
	r, ours := newRig(t), imageFor("arm64")
	index := mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: imageFor("amd64"), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "amd64"}}},
		mutate.IndexAddendum{Add: ours, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "arm64"}}})
	first := must(r.Pull(t.Context(), r.push(t, "both", index), nil))
	if stored := must(r.Store.Image(t.Context(), first.Digest)); string(stored.RawConfig) != string(must(ours.RawConfigFile())) {
		t.Errorf("it stored %s", stored.RawConfig)
	}
	more := r.push(t, "more", must(mutate.AppendLayers(ours, must(random.Layer(1000, types.DockerLayer)))))
	r.blobs.Store(0)
	if second := must(r.Pull(t.Context(), more, nil)); len(second.Config.RootFS.DiffIDs) != 3 || r.blobs.Load() != 2 {
		t.Errorf("%d blobs were fetched, for a configuration and one new layer", r.blobs.Load())
	}
}

func TestRefusals(t *testing.T) {
	r := newRig(t)
	foreign := must(mutate.Append(imageFor("arm64"), mutate.Addendum{Layer: must(random.Layer(10, types.DockerForeignLayer)), URLs: []string{r.URL + "/elsewhere"}}))
	huge := must(mutate.Config(imageFor("arm64"), v1.Config{Cmd: []string{strings.Repeat("x", imagestore.MaxConfigBytes)}}))
	for says, ref := range map[string]Reference{
		"no such image": r.ref("absent"), "linux/amd64": r.push(t, "other", imageFor("amd64")),
		"foreign": r.push(t, "foreign", foreign), "its configuration has": r.push(t, "huge", huge),
	} {
		_, err := r.Pull(t.Context(), ref, nil)
		refused(t, err, schema.CodeInvalidRequest, says)
	}
	if r.blobs.Load() != 1 {
		t.Errorf("%d blobs were fetched, and only one configuration was needed", r.blobs.Load())
	}
	r.Close()
	_, err := r.Pull(t.Context(), r.ref("other"), nil)
	refused(t, err, schema.CodeUnavailable, "try again")
}

func TestALayerThatIsNotWhatItsDigestNamesIsNotStored(t *testing.T) {
	r, image := newRig(t), imageFor("arm64")
	ref, layer := r.push(t, "image", image), must(image.Layers())[0]
	other := must(io.ReadAll(must(must(random.Layer(10, types.DockerLayer)).Compressed())))
	r.before.Store(new(func(w http.ResponseWriter, req *http.Request) bool {
		swapped := strings.HasSuffix(req.URL.Path, must(layer.Digest()).Hex)
		if swapped {
			_, _ = w.Write(other)
		}
		return swapped
	}))
	_, err := r.Pull(t.Context(), ref, nil)
	refused(t, err, schema.CodeInvalidRequest, "cannot pull")
	if _, err := r.Store.Layer(t.Context(), must(layer.DiffID())); !errors.Is(err, snapshot.ErrNotFound) {
		t.Errorf("looking for the layer gave %v", err)
	}
}

func TestCredentialsAreUsedOnlyIfAskedFor(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	ref := r.push(t, "private", imageFor("arm64"))
	config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, ref.Host(), base64.StdEncoding.EncodeToString([]byte("name:word")))
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DOCKER_CONFIG", dir)
	r.before.Store(new(func(w http.ResponseWriter, req *http.Request) bool {
		_, password, _ := req.BasicAuth()
		if password != "word" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return password != "word"
	}))
	_, err := r.Pull(t.Context(), ref, nil)
	refused(t, err, schema.CodeInvalidRequest, "credentials")
	r.Credentials = true
	must(r.Pull(t.Context(), ref, nil))
}

func TestListedRegistries(t *testing.T) {
	for text, want := range map[string]bool{
		"python:3.12": true, "index.docker.io/library/python": true, "registry.example:5000/app": true,
		"registry.example/app": false, "docker.io.example/app": false,
	} {
		if got := must(Parse(text)).In([]string{"docker.io", "registry.example:5000"}); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
