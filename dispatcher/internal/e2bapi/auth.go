package e2bapi

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Calls into a sandbox carry no API key, only the token that came with the
// sandbox. It is kept in the session's metadata, so any dispatcher can check it and
// it opens no other sandbox. A dispatcher of an earlier release needs the tenant's name in it.
func newToken(tenant door.Tenant) string { return tenant.Name() + "." + rand.Text() }

// sandbox is a session that the caller has proved a right to, as one of its users.
type sandbox struct {
	session.Cells
	session.Files
	session.Commands
	session.Watches
	// ifRunning is for tidying up, which is not worth a resume.
	ifRunning session.Session
	id        string
	// longest is the policy's ceiling on a command's time, or zero.
	longest time.Duration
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
			budget.Of(r.Context()).For(tenant.Name())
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

const idHeader = "E2b-Sandbox-Id"

// authenticate returns the sandbox to which a call has proved its right.
func (s *server) authenticate(r *http.Request) (door.Tenant, schema.Session, error) {
	if r.URL.Query().Has("signature") {
		return s.bySignature(r)
	}
	id, token := r.Header.Get(idHeader), cmp.Or(r.Header.Get("X-Access-Token"), r.Header.Get("E2b-Traffic-Access-Token"))
	if id == "" || token == "" {
		return nil, schema.Session{}, schema.Errorf(schema.CodeUnauthenticated, "send the sandbox's id in E2b-Sandbox-Id and its token in X-Access-Token")
	}
	tenant, info, err := s.gate.BySession(r.Context(), id)
	if !wire.HasCode(err, schema.CodeUnavailable) && (err != nil || !opens(token, info, r.URL.Path)) {
		err = errGone
	}
	return tenant, info, err
}

// opens keeps the token for ports from running code and reading files. For contexts the SDKs send no other.
func opens(token string, s schema.Session, route string) bool {
	is := func(own string) bool { return subtle.ConstantTimeCompare([]byte(token), []byte(own)) == 1 }
	harmless := route == "/health" || strings.HasPrefix(route, "/contexts")
	return s.Metadata[tokenKey] != "" && (is(s.Metadata[tokenKey]) || harmless && is(s.PortToken))
}

func (s *server) open(r *http.Request) (sandbox, error) {
	tenant, info, err := s.authenticate(r)
	if err != nil {
		return sandbox{}, err
	}
	budget.Of(r.Context()).For(tenant.Name())
	if info.State == schema.SessionPaused && info.Ports.StayPaused {
		return sandbox{}, door.ErrPaused
	}
	user, err := userOf(r, info.Metadata[userKey])
	if err != nil {
		return sandbox{}, err
	}
	inside, ifRunning := tenant.Visit(info.ID, door.ResumesOnRequest), tenant.Visit(info.ID, func(schema.Session) bool { return false })
	return sandbox{
		Cells: inside, Files: inside.As(user), Commands: inside, Watches: inside, ifRunning: ifRunning, id: info.ID, user: user,
		longest: time.Duration(tenant.MaxLimits().TimeoutMS) * time.Millisecond,
	}, nil
}

// userOf returns the user inside the sandbox, whom the SDKs name in either of two ways.
func userOf(r *http.Request, usual string) (schema.User, error) {
	name, _, _ := r.BasicAuth()
	if r.URL.Query().Has("signature") { // It covers only the user in the query.
		name = ""
	}
	switch name = cmp.Or(name, r.URL.Query().Get("username"), usual); schema.User(name) {
	case "", schema.Unprivileged:
		return "", nil
	case schema.Root:
		return schema.Root, nil
	default:
		return "", unsupported("acting as the user " + strconv.Quote(name))
	}
}
