package e2bapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	defaultTimeoutSeconds = 300
	// keptMS is how long a paused sandbox is kept, which is a session's longest life.
	keptMS = 7 * 24 * 3600 * 1000
)

var kept = schema.Lifetimes{IdleTimeoutMS: keptMS, LifetimeMS: keptMS}

type timeoutRequest struct {
	Seconds *int32 `json:"timeout"`
}

// lifetimes returns those of a sandbox that ends at its timeout, or pauses. It never does so for being idle.
func (t timeoutRequest) lifetimes(pauses bool) (schema.Lifetimes, error) {
	seconds := int64(*cmp.Or(t.Seconds, new(int32(defaultTimeoutSeconds))))
	ms := cmp.Or(seconds*1000, 1) // Zero would mean no change.
	lifetimes := schema.Lifetimes{IdleTimeoutMS: ms, LifetimeMS: ms}
	if pauses {
		lifetimes = kept
		lifetimes.PauseAfterMS = ms
	}
	if lifetimes.Validate() != nil {
		return lifetimes, invalid("timeout is %d seconds; use a value from 0 to a week", seconds)
	}
	return lifetimes, nil
}

// endOf returns when a sandbox's timeout passes.
func endOf(s schema.Session) time.Time { return cmp.Or(s.PausesAt, s.ExpiresAt) }

// readAbout returns the sandbox in the path, and reads the body.
func readAbout(r *http.Request, tenant door.Tenant, body any) (schema.Session, error) {
	if err := doorhttp.ReadForeignJSON(r, body); err != nil {
		return schema.Session{}, err
	}
	return findSandbox(r.Context(), tenant, r.PathValue("id"))
}

// readTimeout returns the sandbox in the path and the lifetimes in the body.
func readTimeout(r *http.Request, tenant door.Tenant) (schema.Session, schema.Lifetimes, error) {
	var call timeoutRequest
	info, err := readAbout(r, tenant, &call)
	lifetimes, unfit := call.lifetimes(info.PauseAfterMS > 0)
	return info, lifetimes, cmp.Or(unfit, err)
}

func setTimeout(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	info, lifetimes, err := readTimeout(r, tenant)
	if err != nil {
		return err
	}
	if info.State == schema.SessionPaused && info.PauseAfterMS == 0 {
		return schema.Errorf(schema.CodeConflict, "the sandbox is paused, and has no timeout; connect to it with one")
	}
	_, err = tenant.ExtendSession(r.Context(), info.ID, lifetimes)
	// A timeout of zero can end the sandbox before its worker has answered.
	ended := lifetimes.LifetimeMS == 1 && (wire.HasCode(err, schema.CodeNotFound) || wire.HasCode(err, schema.CodeSessionLost))
	if err != nil && !ended {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// connectSandbox resumes a sandbox. It may lengthen the life of one that runs, and never shortens it.
func connectSandbox(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	info, lifetimes, err := readTimeout(r, tenant)
	status := http.StatusOK
	switch {
	case err != nil:
	case info.State == schema.SessionPaused:
		status = http.StatusCreated
		info, err = resume(r.Context(), tenant, info, lifetimes)
	case time.Until(endOf(info)).Milliseconds() < cmp.Or(lifetimes.PauseAfterMS, lifetimes.LifetimeMS):
		if info, err = tenant.ExtendSession(r.Context(), info.ID, lifetimes); err == nil && info.State == schema.SessionPaused {
			info, err = tenant.ResumeSession(r.Context(), info.ID) // Its timeout passed just then.
		}
	}
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, status, describeWithTokens(tenant, info))
}

// resume keeps a sandbox that it cannot resume for as long as before.
func resume(ctx context.Context, tenant door.Tenant, info schema.Session, to schema.Lifetimes) (schema.Session, error) {
	if to.PauseAfterMS > 0 { // Or it would run under its last timeout, which may be none at all.
		if _, err := tenant.ExtendSession(ctx, info.ID, to); err != nil {
			return info, err
		}
	}
	if _, err := tenant.ResumeSession(ctx, info.ID); err != nil {
		return info, err
	}
	return tenant.ExtendSession(ctx, info.ID, to)
}

// pauseSandbox first stops the sandbox's timeout, which would run on in a session.
func pauseSandbox(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var call schema.PauseRequest
	info, err := readAbout(r, tenant, &call)
	if err != nil {
		return err
	}
	if info.State == schema.SessionPaused {
		return schema.Errorf(schema.CodeConflict, "the sandbox is paused already")
	}
	if call.Memory != nil && *call.Memory { // The SDKs say so by default, and files are better than a refusal.
		call.Memory = nil
	}
	if _, err := tenant.ExtendSession(r.Context(), info.ID, kept); err != nil {
		return err
	}
	if _, err := tenant.PauseSession(r.Context(), info.ID, call); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), killTimeout)
		defer cancel()
		if now, _ := tenant.GetSession(ctx, info.ID); now.State == schema.SessionRunning {
			_, _ = tenant.ExtendSession(ctx, info.ID, schema.Lifetimes{LifetimeMS: max(time.Until(info.ExpiresAt).Milliseconds(), 1)})
		}
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// forkSandbox makes all of the copies or none, each with a token of its own.
func forkSandbox(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var call struct {
		timeoutRequest
		schema.ForkRequest
	}
	info, err := readAbout(r, tenant, &call)
	lifetimes, unfit := call.lifetimes(info.PauseAfterMS > 0)
	if err := cmp.Or(unfit, err); err != nil {
		return err
	}
	forks, err := tenant.ForkAs(r.Context(), info.ID, call.ForkRequest, func(req *schema.SessionRequest) {
		req.Lifetimes, req.Metadata[tokenKey] = lifetimes, newToken(tenant)
	})
	if err != nil {
		return err
	}
	results := make([]map[string]sandboxInfo, len(forks))
	for i, fork := range forks {
		results[i] = map[string]sandboxInfo{"sandbox": describeWithTokens(tenant, fork)}
	}
	return doorhttp.WriteJSON(w, http.StatusCreated, results)
}
