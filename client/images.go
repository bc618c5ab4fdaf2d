package client

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// CreateImage builds, imports or names an image, however long that takes. If ctx ends
// first, the build stops. A step that fails gives a *schema.Error with its Line and Output.
// The call is repeated only if it surely did nothing.
func (c *Client) CreateImage(ctx context.Context, req schema.ImageRequest) (schema.Image, error) {
	return c.StreamImage(ctx, req, nil)
}

// StreamImage is CreateImage that also passes the log to emit, as stdout and
// stderr events, on the calling goroutine.
func (c *Client) StreamImage(ctx context.Context, req schema.ImageRequest, emit func(schema.Event)) (schema.Image, error) {
	if emit == nil { // The pulse of a stream keeps proxies from cutting a long build off.
		emit = func(schema.Event) {}
	}
	req.Files = slices.Clone(req.Files)
	texts := map[string][]string{
		"dockerfile": {req.Dockerfile},
		"build_args": slices.AppendSeq(slices.Collect(maps.Keys(req.BuildArgs)), maps.Values(req.BuildArgs)),
		"labels":     slices.AppendSeq(slices.Collect(maps.Keys(req.Labels)), maps.Values(req.Labels)),
	}
	for i, f := range req.Files {
		keepBytes(&req.Files[i].Text, &req.Files[i].Bytes)
		texts["files"] = append(texts["files"], f.Path)
	}
	for field, list := range texts {
		if err := checkUTF8(field, "save it as UTF-8, and pass other bytes in a file", list...); err != nil {
			return schema.Image{}, err
		}
	}
	return askWith[schema.Image](ctx, c, call{op: wire.OpImageCreate, emit: emit}, req)
}

// Images lists those that the caller may run, in order of name.
func (c *Client) Images(ctx context.Context) ([]schema.Image, error) {
	list, err := ask[wire.ImageList](ctx, c, call{op: wire.OpImageList, query: wire.Query{Tenant: c.tenant}, repeatable: true})
	return list.Images, err
}

// Image describes what a name stands for now.
func (c *Client) Image(ctx context.Context, name string) (schema.Image, error) {
	target := wire.ImageTarget{Name: name}
	if err := target.Check(); err != nil {
		return schema.Image{}, err
	}
	return ask[schema.Image](ctx, c, call{op: wire.OpImageGet, image: target, query: wire.Query{Tenant: c.tenant}, repeatable: true})
}

// DeleteImage deletes a name. Accepted jobs, sessions and snapshots keep their image.
func (c *Client) DeleteImage(ctx context.Context, name string) error {
	target := wire.ImageTarget{Name: name}
	if err := target.Check(); err != nil {
		return err
	}
	_, err := c.do(ctx, call{op: wire.OpImageDelete, image: target, query: wire.Query{Tenant: c.tenant}})
	return err
}

// ExportImage streams a tar of an OCI layout to w. After an error, w may hold a part of it.
func (c *Client) ExportImage(ctx context.Context, name string, w io.Writer) error {
	target := wire.ImageTarget{Name: name}
	if err := target.Check(); err != nil {
		return err
	}
	return c.transport.download(ctx, call{op: wire.OpImageExport, image: target, query: wire.Query{Tenant: c.tenant}}, w)
}
