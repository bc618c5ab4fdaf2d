package client_test

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

func TestOnlyPauseAndResumeAreRepeatedWhenTheOutcomeIsUnknown(t *testing.T) {
	for fault, answer := range map[string]func(http.ResponseWriter){
		"no answer": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"a proxy":   func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		"unavailable": func(w http.ResponseWriter) {
			http.Error(w, `{"error": {"code": "unavailable", "message": "try again"}}`, http.StatusServiceUnavailable)
		},
	} {
		var mu sync.Mutex
		calls := map[string]int{}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			calls[path.Base(r.URL.Path)]++
			mu.Unlock()
			answer(w)
		}))
		c, err := client.New(server.URL, client.WithRetries(1))
		if err != nil {
			t.Fatal(err)
		}
		ctx, s := t.Context(), c.Session("s")
		_, _ = s.Pause(ctx, schema.PauseRequest{})
		_, _ = s.Resume(ctx)
		_, _ = s.Snapshot(ctx, schema.SnapshotRequest{})
		_, _ = s.Fork(ctx, schema.ForkRequest{})
		_, _ = s.Rollback(ctx, "a")
		_, _ = c.CreateImage(ctx, schema.ImageRequest{Name: "a", Dockerfile: "FROM a"})
		_ = c.DeleteImage(ctx, "name")
		server.Close()
		if want := map[string]int{"pause": 2, "resume": 2, "snapshots": 1, "fork": 1, "rollback": 1, "images": 1, "name": 1}; !maps.Equal(calls, want) {
			t.Errorf("after %s the calls were %v", fault, calls)
		}
	}
}

func TestAPushRepeatsItsUploadsButNoBuildThatHasBegun(t *testing.T) {
	var puts, builds atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.Method == "GET":
			http.Error(w, `{"error": {"code": "not_found"}}`, http.StatusNotFound)
		case r.Method == "POST":
			builds.Add(1)
			_, _ = io.WriteString(w, `data: {"type": "stdout"}`+"\n"+`data: {"error": {"code": "queue_full", "message": "full"}}`+"\n")
		case puts.Add(1) == 1 || string(body) != "tar":
			w.WriteHeader(http.StatusBadGateway)
		default:
			_, _ = io.WriteString(w, "{}")
		}
	}))
	defer server.Close()
	c, err := client.New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	req := schema.ImageRequest{Name: "a", Dockerfile: "FROM a", Context: []string{"sha256:" + strings.Repeat("0", 64)}}
	_, err = c.PushImage(t.Context(), req, func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("tar")), nil }, nil)
	if err == nil || err.Error() != "full" || puts.Load() != 2 || builds.Load() != 1 {
		t.Errorf("%d uploads and %d builds gave %v", puts.Load(), builds.Load(), err)
	}
}
