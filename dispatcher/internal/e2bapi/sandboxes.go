package e2bapi

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	defaultTimeoutSeconds = 300
	// noDomain never resolves. Without it, the SDKs would build addresses for a
	// sandbox's ports under E2B's own domain.
	noDomain = "ports-are-not-supported.invalid"
)

var errNoSandbox = schema.Errorf(schema.CodeNotFound, "the sandbox was not found: it was killed, timed out or lost its worker")

// sandboxInfo has the fields of all three of E2B's descriptions of a sandbox.
type sandboxInfo struct {
	ID           string            `json:"sandboxID"`
	Template     string            `json:"templateID"`
	Worker       string            `json:"clientID"`
	Domain       string            `json:"domain"`
	State        string            `json:"state"`
	EnvdVersion  string            `json:"envdVersion"`
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	CPUs         int               `json:"cpuCount"`
	MemoryMB     int64             `json:"memoryMB"`
	DiskMB       int64             `json:"diskSizeMB"`
	Metadata     map[string]string `json:"metadata"`
	EnvdToken    string            `json:"envdAccessToken,omitempty"`
	TrafficToken string            `json:"trafficAccessToken,omitempty"`
	// These two concern paused sandboxes. They must be present, as null.
	PausedRetention *int       `json:"pausedRetentionSeconds"`
	PausedUntil     *time.Time `json:"expiresAt"`
}

func describe(s schema.Session) sandboxInfo {
	metadata := maps.Clone(s.Metadata)
	maps.DeleteFunc(metadata, func(key, _ string) bool { return strings.HasPrefix(key, ownPrefix) })
	return sandboxInfo{
		ID: s.ID, Template: s.Metadata[templateKey], Worker: s.Worker, Domain: noDomain, State: "running", EnvdVersion: envdVersion,
		StartedAt: s.CreatedAt, EndAt: s.ExpiresAt, Metadata: metadata,
		CPUs: int(math.Ceil(s.Limits.CPUs)), MemoryMB: s.Limits.MemoryMB, DiskMB: s.Limits.DiskMB,
	}
}

func describeWithTokens(s schema.Session) sandboxInfo {
	info := describe(s)
	info.EnvdToken, info.TrafficToken = s.Metadata[tokenKey], s.Metadata[tokenKey]
	return info
}

// findSandbox knows only the sessions that this door made: others have no token.
func findSandbox(ctx context.Context, tenant door.Tenant, id string) (schema.Session, error) {
	info, err := tenant.GetSession(ctx, id)
	if wire.HasCode(err, schema.CodeInvalidRequest) || err == nil && info.Metadata[tokenKey] == "" {
		return schema.Session{}, errNoSandbox
	}
	return info, err
}

type timeoutRequest struct {
	Seconds *int32 `json:"timeout"`
}

// lifetimes makes both the same, as an E2B sandbox never ends for being idle.
func (t timeoutRequest) lifetimes() (schema.Lifetimes, error) {
	seconds := int64(defaultTimeoutSeconds)
	if t.Seconds != nil {
		seconds = int64(*t.Seconds)
	}
	ms := cmp.Or(seconds*1000, 1) // Zero would mean no change.
	lifetimes := schema.Lifetimes{IdleTimeoutMS: ms, LifetimeMS: ms}
	if lifetimes.Validate() != nil {
		return lifetimes, invalid("timeout is %d seconds; use a value from 0 to a week", seconds)
	}
	return lifetimes, nil
}

// readTimeout returns the sandbox in the path and the lifetimes in the body.
func readTimeout(r *http.Request, tenant door.Tenant) (schema.Session, schema.Lifetimes, error) {
	var call timeoutRequest
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return schema.Session{}, schema.Lifetimes{}, err
	}
	lifetimes, err := call.lifetimes()
	if err != nil {
		return schema.Session{}, schema.Lifetimes{}, err
	}
	info, err := findSandbox(r.Context(), tenant, r.PathValue("id"))
	return info, lifetimes, err
}

func setTimeout(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	info, lifetimes, err := readTimeout(r, tenant)
	if err != nil {
		return err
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

// connectSandbox may lengthen a sandbox's life, and never shortens it.
func connectSandbox(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	info, lifetimes, err := readTimeout(r, tenant)
	if err == nil && time.Until(info.ExpiresAt).Milliseconds() < lifetimes.LifetimeMS {
		info, err = tenant.ExtendSession(r.Context(), info.ID, lifetimes)
	}
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusOK, describeWithTokens(info))
}

func getSandbox(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	info, err := findSandbox(r.Context(), tenant, r.PathValue("id"))
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusOK, describeWithTokens(info))
}

func killSandbox(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	info, err := findSandbox(r.Context(), tenant, r.PathValue("id"))
	if err != nil {
		return err
	}
	if err := tenant.DeleteSession(r.Context(), info.ID); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
