package e2bapi

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Keys of a session's metadata that the door keeps for itself.
const (
	ownPrefix   = "e2b."
	tokenKey    = door.TokenKey
	templateKey = ownPrefix + "template"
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

	AutoPause       bool  `json:"autoPause"`
	AutoPauseMemory *bool `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	Network networkOptions `json:"network"`
	IAM     map[string]any `json:"iam"`
	Volumes []any          `json:"volumeMounts"`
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
	return doorhttp.WriteJSON(w, http.StatusCreated, describeWithTokens(tenant, info))
}

// create starts again if the template is replaced between the reading of its settings and the start of the session.
func (c createRequest) create(ctx context.Context, tenant door.Tenant, key string) (schema.Session, error) {
	for range 5 {
		image, snapshot, err := c.origin(ctx, tenant)
		if err != nil {
			return schema.Session{}, err
		}
		req, err := c.session(tenant, image)
		if err != nil {
			return schema.Session{}, err
		}
		req.Snapshot, req.IdempotencyKey = snapshot, key
		info, err := createReady(ctx, tenant, req, image)
		if refusal, ok := errors.AsType[*schema.Error](err); ok && refusal.Code == schema.CodeUnavailable && refusal.Field == "image" && image.Name != "" {
			return info, noTemplate(c.Template) // The tier has had workers, and none had this image.
		}
		if !errors.Is(err, errReplaced) {
			return info, err
		}
	}
	return schema.Session{}, errReplaced
}

// origin returns an image, or else the id of a snapshot. It passes on an unknown
// name that may be the host's, or that of an image whose workers are away.
func (c createRequest) origin(ctx context.Context, tenant door.Tenant) (image schema.Image, snapshot string, err error) {
	if parseReference(c.Template).isDefault() {
		return image, "", nil
	}
	if image, err = findTemplate(ctx, tenant, c.Template); !wire.HasCode(err, schema.CodeNotFound) {
		return image, "", err
	}
	if found, err := findSnapshot(ctx, tenant, c.Template); err != nil || found.ID != "" {
		return schema.Image{}, found.ID, err
	}
	if !strings.ContainsAny(c.Template, ":/") {
		return schema.Image{Name: c.Template}, "", nil
	}
	return image, "", err
}

func (c createRequest) session(tenant door.Tenant, image schema.Image) (schema.SessionRequest, error) {
	lifetimes, err := c.lifetimes(c.AutoPause)
	egress, unfit := c.Network.egress(nil)
	if err = cmp.Or(c.check(), err, unfit); err != nil {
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
		Egress:    egress,
		Ports:     c.Network.ports(tenant, c.AutoResume.Enabled),

		PauseFilesOnly: c.AutoPause && c.AutoPauseMemory != nil && !*c.AutoPauseMemory,
	}
	maps.Copy(req.Metadata, c.Metadata)
	if network := cmp.Or(c.Metadata["sandfleet.network"], tenant.E2BNetwork()); c.Internet == nil || *c.Internet {
		req.Network = network
	} else if len(egress.Allow) > 0 || tenant.E2BNetwork() != "" { // An update may open it later.
		req.Network, req.Egress.Deny = network, []string{"*"}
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
	case len(c.IAM) > 0:
		return unsupported("the iam option")
	case len(c.Volumes) > 0:
		return unsupported("mounting a volume")
	}
	return nil
}
