package e2bapi

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Keys of a session's metadata that the door keeps for itself.
const (
	ownPrefix      = "e2b."
	tokenKey       = ownPrefix + "token"
	templateKey    = ownPrefix + "template"
	idempotencyKey = ownPrefix + "idempotency_key"
	// userKey is the user of a call that names none.
	userKey = ownPrefix + "user"
)

// longestCellMS is a cell's timeout where the policy sets no ceiling. The SDKs
// send no timeout; they hang up when theirs has passed.
const longestCellMS = 24 * 60 * 60 * 1000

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
	info, err := call.create(r.Context(), tenant, r.Header.Get("Idempotency-Key"))
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusCreated, describeWithTokens(info))
}

// create starts again if the template is replaced between the reading of its settings and the start of the session.
func (c createRequest) create(ctx context.Context, tenant door.Tenant, key string) (schema.Session, error) {
	for range 5 {
		image, err := c.image(ctx, tenant)
		if err != nil {
			return schema.Session{}, err
		}
		req, err := c.session(tenant, image)
		if err != nil {
			return schema.Session{}, err
		}
		info, err := createOnce(ctx, tenant, req, image, key)
		if refusal, ok := errors.AsType[*schema.Error](err); ok && refusal.Code == schema.CodeUnavailable && refusal.Field == "image" && image.Name != "" {
			return info, noTemplate(c.Template) // The tier has had workers, and none had this image.
		}
		if !errors.Is(err, errReplaced) {
			return info, err
		}
	}
	return schema.Session{}, errReplaced
}

// image passes on an unknown name that may be the host's, or that of an image whose workers are away.
func (c createRequest) image(ctx context.Context, images door.Images) (schema.Image, error) {
	if parseReference(c.Template).isDefault() {
		return schema.Image{}, nil
	}
	image, err := findTemplate(ctx, images, c.Template)
	if wire.HasCode(err, schema.CodeNotFound) && !strings.ContainsAny(c.Template, ":/") {
		return schema.Image{Name: c.Template}, nil
	}
	return image, err
}

// createOnce answers a repeated key with the sandbox that it made, while that lives.
func createOnce(ctx context.Context, tenant door.Tenant, req schema.SessionRequest, image schema.Image, key string) (schema.Session, error) {
	if key != "" {
		live, err := tenant.ListSessions(ctx)
		if err != nil {
			return schema.Session{}, err
		}
		if i := slices.IndexFunc(live, func(s schema.Session) bool { return s.Metadata[idempotencyKey] == key }); i >= 0 {
			return live[i], awaitOther(ctx, tenant.Session(live[i].ID), image.Labels[startLabel])
		}
		req.Metadata[idempotencyKey] = key
	}
	if image.Labels[buildLabel] == "" {
		return tenant.CreateSession(ctx, req)
	}
	return createBuilt(ctx, tenant, req, image)
}

func (c createRequest) session(tenant door.Tenant, image schema.Image) (schema.SessionRequest, error) {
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
		Image:     image.Name,
		Limits:    schema.Limits{TimeoutMS: cmp.Or(tenant.MaxLimits().TimeoutMS, longestCellMS), CPUs: c.CPUs, MemoryMB: c.MemoryMB, DiskMB: diskMB},
		Env:       c.Env,
		Metadata:  map[string]string{tokenKey: newToken(tenant), templateKey: c.Template},
		Lifetimes: lifetimes,
	}
	maps.Copy(req.Metadata, c.Metadata)
	if c.Internet == nil || *c.Internet {
		req.Network = c.Metadata["sandfleet.network"]
	}
	req.Limits = req.Limits.Or(limitsOf(image, tenant.MaxLimits()))
	if user, _ := userFor(image.Labels[userLabel]); user != "" {
		req.Metadata[userKey] = string(user)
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
