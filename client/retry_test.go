package client_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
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
		server.Close()
		if want := map[string]int{"pause": 2, "resume": 2, "snapshots": 1, "fork": 1, "rollback": 1}; !maps.Equal(calls, want) {
			t.Errorf("after %s the calls were %v", fault, calls)
		}
	}
}
