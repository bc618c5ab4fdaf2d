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
	Network      networkOptions    `json:"network"`
	Lifecycle    lifecycle         `json:"lifecycle"`
	// These two concern paused sandboxes. They must be present, if only as null.
	PausedRetention *int       `json:"pausedRetentionSeconds"`
	PausedUntil     *time.Time `json:"expiresAt"`
}

type lifecycle struct {
	AutoResume bool   `json:"autoResume"`
	OnTimeout  string `json:"onTimeout"`
}

func describe(ports door.Ports, s schema.Session) sandboxInfo {
	metadata := maps.Clone(s.Metadata)
	maps.DeleteFunc(metadata, func(key, _ string) bool { return strings.HasPrefix(key, ownPrefix) })
	info := sandboxInfo{
		ID: s.ID, Template: s.Metadata[templateKey], Worker: s.Worker, Domain: ports.PortDomain().Host, State: string(s.State), EnvdVersion: envdVersion,
		StartedAt: s.CreatedAt, EndAt: endOf(s), Metadata: metadata, Network: networkOf(s), Lifecycle: lifecycle{!s.Ports.StayPaused, "kill"},
		CPUs: int(math.Ceil(s.Limits.CPUs)), MemoryMB: s.Limits.MemoryMB, DiskMB: s.Limits.DiskMB,
	}
	if s.PauseAfterMS > 0 {
		info.Lifecycle.OnTimeout = "pause"
	}
	if s.State == schema.SessionPaused {
		info.PausedUntil = &s.ExpiresAt
	}
	return info
}

func describeWithTokens(ports door.Ports, s schema.Session) sandboxInfo {
	info := describe(ports, s)
	info.EnvdToken, info.TrafficToken = s.Metadata[tokenKey], cmp.Or(s.PortToken, s.Metadata[tokenKey])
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

func getSandbox(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	info, err := findSandbox(r.Context(), tenant, r.PathValue("id"))
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusOK, describeWithTokens(tenant, info))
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
