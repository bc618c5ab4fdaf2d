package portapi

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/schema"
)

const cookieName = "sandfleet_port"

var tokenHeaders = []string{"Sandfleet-Port-Token", "E2b-Traffic-Access-Token"}

var (
	errPrivate = schema.Errorf(schema.CodeForbidden,
		"this port is private; open the url that POST /v1/sessions/{id}/ports returns, or send its token in the header %s", tokenHeaders[0])
	errOtherPage = schema.Errorf(schema.CodeForbidden, "a page of another origin needs this port's token in the URL or in the header %s", tokenHeaders[0])
)

// admit refuses a caller who has no token. A browser gets a cookie for the one in its URL, and is then sent on without it.
func (v visit) admit(info schema.Session) (answered bool, err error) {
	own := door.PortToken(info, v.port)
	is := func(token, want string) bool {
		return info.PortToken != "" && subtle.ConstantTimeCompare([]byte(token), []byte(want)) == 1
	}
	opens := func(token string) bool { return is(token, own) }
	switch {
	case slices.ContainsFunc(tokenHeaders, func(name string) bool { return opens(v.r.Header.Get(name)) || is(v.r.Header.Get(name), info.PortToken) }):
		return false, nil
	case !v.byHost:
		return false, errPrivate
	case opens(v.r.URL.Query().Get(door.TokenParameter)):
		return v.welcome(own), nil
	case !slices.ContainsFunc(v.r.CookiesNamed(cookieName), func(c *http.Cookie) bool { return opens(c.Value) }):
		return false, errPrivate
	case v.fromOtherPage():
		return false, errOtherPage
	}
	return false, nil
}

func (v visit) welcome(token string) (redirected bool) {
	cookie := &http.Cookie{Name: cookieName, Value: token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if v.secure { // Only then can a page in another site's frame have it.
		cookie.Secure, cookie.Partitioned, cookie.SameSite = true, true, http.SameSiteNoneMode
	}
	http.SetCookie(v.w, cookie)
	if v.r.Method != http.MethodGet || v.r.Header.Get("Sec-Fetch-Dest") != "document" {
		return false
	}
	// The leading dot keeps a path such as //example.com on this host.
	v.w.Header().Set("Location", strings.TrimSuffix("/."+v.r.URL.EscapedPath()+"?"+withoutToken(v.r.URL.RawQuery), "?"))
	v.w.Header().Set("Cache-Control", "no-store")
	v.w.WriteHeader(http.StatusSeeOther)
	return true
}

// fromOtherPage holds for what another page has the browser send with the cookie, unless it only follows a link.
// SameSite does not stop that, since all sessions are one site.
func (v visit) fromOtherPage() bool {
	isOther := func(header string) bool {
		u, err := url.Parse(v.r.Header.Get(header))
		return v.r.Header.Get(header) != "" && (err != nil || !strings.EqualFold(u.Host, v.r.Host))
	}
	switch v.r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "": // Browsers say so only to HTTPS and localhost, and not for a WebSocket.
		return isOther("Origin") || isOther("Referer")
	}
	return v.r.Method != http.MethodGet || v.r.Header.Get("Sec-Fetch-Dest") != "document"
}

// withoutToken leaves the rest of a query exactly as it was written.
func withoutToken(query string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool { return strings.HasPrefix(pair, door.TokenParameter+"=") }), "&")
}

func isOurs(cookie string) bool { return strings.HasPrefix(strings.TrimSpace(cookie), cookieName+"=") }

// strip takes out of a request what its server has no need to know.
func (v visit) strip(header http.Header) {
	for _, name := range append([]string{idHeader, portHeader}, tokenHeaders...) {
		header.Del(name)
	}
	if !v.byHost { // These were meant for the API's host.
		for _, name := range []string{"Authorization", "Cookie", "X-Api-Key", "X-Access-Token"} {
			header.Del(name)
		}
	}
	if page, query, _ := strings.Cut(header.Get("Referer"), "?"); query != withoutToken(query) {
		header.Set("Referer", strings.TrimSuffix(page+"?"+withoutToken(query), "?"))
	}
	cookies := slices.DeleteFunc(strings.Split(strings.Join(header["Cookie"], "; "), ";"), isOurs)
	if header.Set("Cookie", strings.TrimSpace(strings.Join(cookies, ";"))); header.Get("Cookie") == "" {
		header.Del("Cookie")
	}
}

// confine keeps a server from replacing the door's cookie, and its page from running on the API's origin.
func (v visit) confine(answer *http.Response) error {
	answer.Header["Set-Cookie"] = slices.DeleteFunc(answer.Header["Set-Cookie"], func(cookie string) bool { return isOurs(cookie) || !v.byHost })
	if !v.byHost {
		answer.Header.Add("Content-Security-Policy", "sandbox")
		answer.Header.Set("Cache-Control", "no-store")
	}
	return nil
}
