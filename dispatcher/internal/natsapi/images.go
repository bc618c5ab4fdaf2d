package natsapi

import (
	"bytes"
	"cmp"
	"io"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func createImage(c *call) (any, error) {
	req, err := decode[schema.ImageRequest](c)
	if err = cmp.Or(err, req.Validate()); err != nil {
		return nil, cmp.Or(c.tenant.CheckBuilds(), err)
	}
	image, err := c.tenant.CreateImage(c.ctx, req, c.emitter())
	if err != nil {
		return nil, err
	}
	if c.stream != "" {
		brief := image
		if data, _ := wire.Marshal(image); len(data) > c.room() {
			brief.Steps, brief.Labels = nil, nil
		}
		c.publishEvent(c.events.Last(brief, nil))
		c.stream = ""
	}
	return c.downloadJSON(image)
}

func listImages(c *call) (any, error) {
	if err := c.listing(); err != nil {
		return nil, err
	}
	images, err := c.tenant.ListImages(c.ctx)
	if err != nil {
		return nil, err
	}
	return c.downloadJSON(wire.ImageList{Images: append([]schema.Image{}, images...)})
}

func imageName(c *call) (string, error) {
	body, err := decode[struct {
		wire.ImageTarget
		tenantFilter
	}](c)
	return body.Name, cmp.Or(err, body.Check(), c.reach(door.AboutImage, body.Name, body.Tenant))
}

func getImage(c *call) (any, error) {
	name, err := imageName(c)
	if err != nil {
		return nil, err
	}
	return c.tenant.GetImage(c.ctx, name)
}

func deleteImage(c *call) (any, error) {
	name, err := imageName(c)
	if err != nil {
		return nil, err
	}
	return struct{}{}, c.tenant.DeleteImage(c.ctx, name)
}

func exportImage(c *call) (any, error) {
	name, err := imageName(c)
	if err != nil {
		return nil, err
	}
	return c.download(func(w io.Writer) error { return c.tenant.ExportImage(c.ctx, name, w) })
}

func getLayer(c *call) (any, error) {
	body, err := decode[wire.LayerTarget](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.GetLayer(c.ctx, body.Tier, body.Digest)
}

func putLayer(c *call) (any, error) {
	body, err := decode[struct {
		wire.LayerTarget
		Bytes []byte `json:"base64"`
	}](c)
	if err != nil {
		return nil, err
	}
	return c.tenant.PutLayer(c.ctx, body.Tier, body.Digest, bytes.NewReader(body.Bytes))
}
