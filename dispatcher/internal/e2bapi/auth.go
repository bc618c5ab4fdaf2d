package e2bapi

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Calls into a sandbox carry no API key, only the token that came with the
// sandbox. The token names its tenant and is kept in the session's metadata,
// so any dispatcher can check it and it opens no other sandbox.
func newToken(tenant door.Tenant) string { return tenant.Name() + "." + rand.Text() }

// sandbox is a session that the caller has proved a right to, as one of its users.
type sandbox struct {
	session.Cells
	session.Files
	session.Commands
	id string
	// user is empty for the unprivileged one.
	user schema.User
}

// control serves a call that carries an API key.
func (s *server) control(handle func(http.ResponseWriter, *http.Request, door.Tenant) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		tenant, err := s.gate.ByKey(cmp.Or(r.Header.Get("X-Api-Key"), doorhttp.BearerKey(r)))
		if wire.HasCode(err, schema.CodeUnauthenticated) {
			err = schema.Errorf(schema.CodeUnauthenticated, "the API key is missing or unknown: set E2B_API_KEY to a key of this fleet")
		}
		if err == nil {
			err = handle(w, r, tenant)
		}
		if wire.HasCode(err, schema.CodeSessionLost) {
			err = errNoSandbox
		}
		if err != nil {
			refuse(w, r, err)
		}
	}
}

// inside serves a call that carries a sandbox's token.
func (s *server) inside(handle func(http.ResponseWriter, *http.Request, sandbox) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		box, err := s.open(r)
		if err == nil {
			err = handle(w, r, box)
		}
		if err != nil {
			refuse(w, r, err)
		}
	}
}

func (s *server) open(r *http.Request) (sandbox, error) {
	if r.URL.Query().Has("signature") {
		return sandbox{}, unsupported("a signed upload or download URL")
	}
	id := r.Header.Get("E2b-Sandbox-Id")
	token := cmp.Or(r.Header.Get("X-Access-Token"), r.Header.Get("E2b-Traffic-Access-Token"))
	if id == "" || token == "" {
		return sandbox{}, schema.Errorf(schema.CodeUnauthenticated, "send the sandbox's id in E2b-Sandbox-Id and its token in X-Access-Token")
	}
	name, _, _ := strings.Cut(token, ".")
	tenant, err := s.gate.ByName(name)
	if err != nil {
		return sandbox{}, errGone
	}
	info, err := findSandbox(r.Context(), tenant, id)
	if wire.HasCode(err, schema.CodeUnavailable) {
		return sandbox{}, err
	}
	if err != nil || subtle.ConstantTimeCompare([]byte(token), []byte(info.Metadata[tokenKey])) != 1 {
		return sandbox{}, errGone
	}
	user, err := userOf(r, info.Metadata[userKey])
	if err != nil {
		return sandbox{}, err
	}
	inside := tenant.Session(id)
	return sandbox{Cells: inside, Files: inside.As(user), Commands: inside, id: id, user: user}, nil
}

// userOf returns the user inside the sandbox, whom the SDKs name in either of two ways.
func userOf(r *http.Request, usual string) (schema.User, error) {
	name, _, _ := r.BasicAuth()
	switch name = cmp.Or(name, r.URL.Query().Get("username"), usual); schema.User(name) {
	case "", schema.Unprivileged:
		return "", nil
	case schema.Root:
		return schema.Root, nil
	default:
		return "", unsupported("acting as the user " + strconv.Quote(name))
	}
}
