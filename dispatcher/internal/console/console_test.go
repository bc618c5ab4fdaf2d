package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func get(target string) *httptest.ResponseRecorder {
	mux, w := http.NewServeMux(), httptest.NewRecorder()
	Register(mux)
	mux.ServeHTTP(w, httptest.NewRequest("GET", target, nil))
	return w
}

func TestEveryViewIsThePageUnderAStrictPolicy(t *testing.T) {
	if w := get("/console?language=bash"); w.Header().Get("Location") != "/console/?language=bash" {
		t.Errorf("/console gave %d %v", w.Code, w.Header())
	}
	seen := map[string]bool{}
	for _, view := range []string{"", "sessions/sp-1/files?path=/tmp", "index.html", "frame.html", "%2e%2e/console.go"} {
		w := get(Path + view)
		policy := w.Header().Get("Content-Security-Policy")
		if w.Code != 200 || strings.Contains(policy, "unsafe") || !strings.Contains(policy, "script-src 'self';") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Fatalf("%q gave %d under %q", view, w.Code, policy)
		}
		word := regexp.MustCompile(`'nonce-(\w+)'`).FindStringSubmatch(policy)[1]
		if seen[word] || !strings.Contains(w.Body.String(), `nonce="`+word+`"`) {
			t.Errorf("%q has the nonce %s again, or not in %s", view, word, w.Body)
		}
		seen[word] = true
	}
}

func TestTheFrameHasNoOrigin(t *testing.T) {
	if policy := get(Path + "frame").Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "sandbox allow-scripts; default-src 'none';") {
		t.Errorf("got %q", policy)
	}
}

func TestAssetsHaveTheirTypes(t *testing.T) {
	assets, err := fs.ReadDir(bundle, "bundle/assets")
	if err != nil || len(assets) == 0 {
		t.Fatal(assets, err)
	}
	for _, asset := range assets {
		if w := get(Path + "assets/" + asset.Name()); w.Code != 200 || w.Header().Get("Content-Type") == "" {
			t.Errorf("%s gave %d %v", asset.Name(), w.Code, w.Header())
		}
	}
	for _, missing := range []string{"", "gone.js", "%2e%2e/frame.html"} {
		if w := get(Path + "assets/" + missing); w.Code != 404 {
			t.Errorf("%q gave %d", missing, w.Code)
		}
	}
}
