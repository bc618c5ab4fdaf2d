// Package console serves the web console: a page that calls the public API, and
// so needs nothing of the dispatcher. Its source is in /console, from which
// `make console` writes the bundle.
package console

import (
	"bytes"
	"crypto/rand"
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/klauspost/compress/gzhttp"
)

// Path is where the console is served.
const Path = "/console/"

//go:embed bundle
var bundle embed.FS

// nonce stands for a new random word, in a page and in its policy.
const nonce = "{{nonce}}"

// The editor and the terminal write style sheets, which carry the nonce. With no
// trusted type allowed, no string can become markup.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-" + nonce + "'; " +
	"img-src 'self' data:; font-src 'self'; connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; " +
	"frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// The frame shows a program's HTML. It has no origin, loads nothing, and runs only its own script.
const framePolicy = "sandbox allow-scripts; default-src 'none'; script-src 'nonce-" + nonce + "'; " +
	"style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

// types does not depend on the host's table, since a browser runs no module of another type.
var types = map[string]string{
	".css":   "text/css; charset=utf-8",
	".js":    "text/javascript; charset=utf-8",
	".svg":   "image/svg+xml",
	".txt":   "text/plain; charset=utf-8",
	".woff2": "font/woff2",
}

// Register adds the console to mux. It holds no data, and so needs no key.
func Register(mux *http.ServeMux) {
	mux.Handle("GET "+Path, gzhttp.GzipHandler(http.HandlerFunc(serve)))
}

func serve(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	switch name := strings.TrimPrefix(r.URL.Path, Path); {
	case strings.HasPrefix(name, "assets/"):
		serveAsset(w, r, name)
	case name == "frame":
		h.Set("X-DNS-Prefetch-Control", "off")
		servePage(w, "frame.html", framePolicy)
	default: // The page finds its view in the address.
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("X-Frame-Options", "DENY")
		servePage(w, "index.html", consolePolicy)
	}
}

func servePage(w http.ResponseWriter, name, policy string) {
	page, _ := bundle.ReadFile("bundle/" + name) // The build writes both pages.
	word := rand.Text()
	w.Header().Set("Content-Security-Policy", strings.ReplaceAll(policy, nonce, word))
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(bytes.ReplaceAll(page, []byte(nonce), []byte(word)))
}

// serveAsset lets a file be cached for good, since its name holds its hash.
func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	content, err := fs.ReadFile(bundle, "bundle/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	w.Header().Set("Content-Type", types[path.Ext(name)])
	w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	_, _ = w.Write(content)
}
