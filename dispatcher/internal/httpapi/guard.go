package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Guard wraps every door on a listener. It continues the caller's trace, drops
// callers who stall in the middle of a body, and refuses calls from the pages
// of other sites.
func Guard(gate door.Gate, next http.Handler) http.Handler {
	return guard(gate, next, doorhttp.MaxStall)
}

func guard(gate door.Gate, next http.Handler, maxStall time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(wire.Traced(r.Context(), r.Header))
		paced, done := doorhttp.Pace(w, r, maxStall)
		defer done()
		check := checkSite
		if gate.Keyless() {
			check = checkLocal
		}
		if err := check(r); err != nil {
			doorhttp.Refuse(paced, r, err)
			return
		}
		keepFilePath(r)
		keepImageName(r)
		next.ServeHTTP(paced, r)
	})
}

// checkSite leaves the other doors to their keys, since a page may well use one of E2B's signed links.
func checkSite(r *http.Request) error {
	if strings.HasPrefix(r.URL.Path, "/v1/") && fromOtherPage(r) {
		return schema.Errorf(schema.CodeForbidden, "a page of another origin may not call the API; call it from your server, or serve the page on the API's origin")
	}
	return nil
}

// fromOtherPage goes by the browser's own word, which holds whatever a proxy does to the Host.
func fromOtherPage(r *http.Request) bool {
	site, followsLink := r.Header.Get("Sec-Fetch-Site"), r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	return (site == "cross-site" || site == "same-site") && !followsLink
}

// checkLocal refuses what a web page could send to a loopback port.
func checkLocal(r *http.Request) error {
	const fix = "a fleet with no keys serves only its own machine; use 127.0.0.1 or localhost, or give it keys with --config"
	if !isLoopback(&url.URL{Host: r.Host}) {
		return schema.Errorf(schema.CodeForbidden, "the Host %.100q is refused: %s", r.Host, fix)
	}
	for _, origin := range r.Header["Origin"] {
		if u, err := url.Parse(origin); err != nil || !isLoopback(u) {
			return schema.Errorf(schema.CodeForbidden, "the Origin %.100q is refused: %s", origin, fix)
		}
	}
	// Browsers send no Origin with an image or a script, and a forwarded port's pages are on loopback too.
	if fromOtherPage(r) {
		return schema.Errorf(schema.CodeForbidden, "a page of another origin may not call a fleet with no keys")
	}
	return nil
}

func isLoopback(u *url.URL) bool {
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil {
		return addr.IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(u.Hostname(), "."), "localhost")
}

// keepFilePath hides a session's file path from the mux, which would tidy it
// and redirect: files//tmp/a to files/tmp/a, or files/.. to the session itself.
func keepFilePath(r *http.Request) {
	rest, ok := strings.CutPrefix(r.URL.Path, "/v1/sessions/")
	if !ok {
		return
	}
	id, rest, _ := strings.Cut(rest, "/")
	if path, ok := strings.CutPrefix(rest, "files/"); ok {
		u := *r.URL
		u.RawPath = "/v1/sessions/" + url.PathEscape(id) + "/files/" + wire.Segment(path)
		r.URL = &u
	}
}
