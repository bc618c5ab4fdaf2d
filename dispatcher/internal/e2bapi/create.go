package e2bapi

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/schema"
)

// Keys of a session's metadata that the door keeps for itself.
const (
	ownPrefix      = "e2b."
	tokenKey       = ownPrefix + "token"
	templateKey    = ownPrefix + "template"
	idempotencyKey = ownPrefix + "idempotency_key"
)

// longestCellMS is a cell's timeout where the policy sets no ceiling. The SDKs
// send no timeout; they hang up when theirs has passed.
const longestCellMS = 24 * 60 * 60 * 1000

// defaultTemplates are the SDKs' own defaults. Any other template is an image.
var defaultTemplates = []string{"", "base", "code-interpreter-v1"}

type createRequest struct {
	timeoutRequest
	Template string            `json:"templateID"`
	CPUs     float64           `json:"cpuCount"`
	MemoryMB int64             `json:"memoryMB"`
	Metadata map[string]string `json:"metadata"`
	Env      map[string]string `json:"envVars"`
	Internet *bool             `json:"allow_internet_access"`

	AutoPause bool           `json:"autoPause"`
	Network   map[string]any `json:"network"`
	MCP       map[string]any `json:"mcp"`
	IAM       map[string]any `json:"iam"`
	Volumes   []any          `json:"volumeMounts"`
}

func createSandbox(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var call createRequest
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return err
	}
	req, err := call.session(tenant)
	if err != nil {
		return err
	}
	info, err := createOnce(r.Context(), tenant, req, r.Header.Get("Idempotency-Key"))
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusCreated, describeWithTokens(info))
}

// createOnce answers a repeated key with the sandbox that it made, while that lives.
func createOnce(ctx context.Context, tenant door.Tenant, req schema.SessionRequest, key string) (schema.Session, error) {
	if key != "" {
		live, err := tenant.ListSessions(ctx)
		if err != nil {
			return schema.Session{}, err
		}
		if i := slices.IndexFunc(live, func(s schema.Session) bool { return s.Metadata[idempotencyKey] == key }); i >= 0 {
			return live[i], nil
		}
		req.Metadata[idempotencyKey] = key
	}
	return tenant.CreateSession(ctx, req)
}

func (c createRequest) session(tenant door.Tenant) (schema.SessionRequest, error) {
	lifetimes, err := c.lifetimes()
	if err = cmp.Or(c.check(), err); err != nil {
		return schema.SessionRequest{}, err
	}
	diskMB, err := strconv.ParseInt(cmp.Or(c.Metadata["sandfleet.disk_mb"], "0"), 10, 64)
	if err != nil {
		return schema.SessionRequest{}, invalid("the metadata sandfleet.disk_mb must be a whole number of MiB")
	}
	req := schema.SessionRequest{
		Tier:      schema.Tier(c.Metadata["sandfleet.tier"]),
		Limits:    schema.Limits{TimeoutMS: cmp.Or(tenant.MaxLimits().TimeoutMS, longestCellMS), CPUs: c.CPUs, MemoryMB: c.MemoryMB, DiskMB: diskMB},
		Env:       c.Env,
		Metadata:  map[string]string{tokenKey: newToken(tenant), templateKey: c.Template},
		Lifetimes: lifetimes,
	}
	maps.Copy(req.Metadata, c.Metadata)
	if c.Internet == nil || *c.Internet {
		req.Network = c.Metadata["sandfleet.network"]
	}
	if !slices.Contains(defaultTemplates, c.Template) {
		req.Image = c.Template
	}
	return req, nil
}

func (c createRequest) check() error {
	for key := range c.Metadata {
		if strings.HasPrefix(key, ownPrefix) {
			return invalid("the metadata key %q is reserved: choose one that does not start with %q", key, ownPrefix)
		}
	}
	switch {
	case c.AutoPause:
		return unsupported("pausing a sandbox")
	case len(c.Network) > 0:
		return unsupported("the network option")
	case c.MCP != nil:
		return unsupported("the mcp option")
	case len(c.IAM) > 0:
		return unsupported("the iam option")
	case len(c.Volumes) > 0:
		return unsupported("mounting a volume")
	}
	return nil
}
