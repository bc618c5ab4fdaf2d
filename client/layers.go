package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Layer describes a layer that a tier has, or is refused with schema.CodeNotFound.
// An empty tier is that of a build that names none.
func (c *Client) Layer(ctx context.Context, tier schema.Tier, digest string) (schema.Layer, error) {
	return c.askLayer(ctx, call{op: wire.OpLayerGet, repeatable: true}, tier, digest)
}

// PutLayer streams an uncompressed tar to a tier. Unless digest is empty, the tar must
// have it. The fleet keeps the layer for an hour, unless an image comes to use it.
func (c *Client) PutLayer(ctx context.Context, tier schema.Tier, digest string, tar io.Reader) (schema.Layer, error) {
	return c.askLayer(ctx, call{op: wire.OpLayerPut, content: tar}, tier, digest)
}

func (c *Client) askLayer(ctx context.Context, call call, tier schema.Tier, digest string) (schema.Layer, error) {
	if err := schema.CheckDigest("digest", digest); err != nil && (digest != "" || call.content == nil) {
		return schema.Layer{}, err
	}
	call.layer = wire.LayerTarget{Digest: digest, Tier: tier}
	return ask[schema.Layer](ctx, c, call)
}

// OpenLayer returns the uncompressed tar that has a digest. It is called
// only for a layer that the fleet lacks, and again if the upload is repeated.
type OpenLayer func(digest string) (io.ReadCloser, error)

// PushImage is StreamImage for a request whose Config or Context names layers.
// It first uploads those that the fleet lacks. emit may be nil.
func (c *Client) PushImage(ctx context.Context, req schema.ImageRequest, open OpenLayer, emit func(schema.Event)) (schema.Image, error) {
	digests, err := layersOf(req)
	if err == nil {
		_, err = c.pushLayers(ctx, req.Tier, digests, open)
	}
	if err != nil {
		return schema.Image{}, err
	}
	image, err := c.StreamImage(ctx, req, emit)
	// A layer that no image used may have expired since it was seen. That is found before any step runs.
	if refusal, ok := errors.AsType[*schema.Error](err); ok && (len(req.Config) > 0 && refusal.Code == schema.CodeNotFound || strings.HasPrefix(refusal.Field, "context[")) {
		if uploaded, failure := c.pushLayers(ctx, req.Tier, digests, open); uploaded && failure == nil {
			return c.StreamImage(ctx, req, emit)
		}
	}
	return image, err
}

// layersOf also validates the request, so that nothing is uploaded for one that must fail.
func layersOf(req schema.ImageRequest) ([]string, error) {
	if err := req.Validate(); err != nil || len(req.Config) == 0 {
		return req.Context, err
	}
	var config struct {
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		} `json:"rootfs"`
	}
	if err := json.Unmarshal(req.Config, &config); err != nil {
		return nil, wire.Invalid("config_base64", "config_base64 is not an OCI configuration: %v", err)
	}
	return config.RootFS.DiffIDs, nil
}

func (c *Client) pushLayers(ctx context.Context, tier schema.Tier, digests []string, open OpenLayer) (uploaded bool, err error) {
	for _, digest := range digests {
		if _, err = c.Layer(ctx, tier, digest); wire.HasCode(err, schema.CodeNotFound) {
			put := call{op: wire.OpLayerPut, repeatable: true, open: func() (io.ReadCloser, error) { return open(digest) }}
			_, err = c.askLayer(ctx, put, tier, digest)
			uploaded = true
		}
		if err != nil {
			return uploaded, err
		}
	}
	return uploaded, nil
}
