package natsapi

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func writeFile(c *call) (any, error) {
	body, err := decode[struct {
		wire.FileTarget
		schema.FileOptions
		Text  string `json:"text,omitempty"`
		Bytes []byte `json:"base64,omitempty"`
	}](c)
	if err != nil {
		return nil, err
	}
	if body.Text != "" && len(body.Bytes) > 0 {
		return nil, wire.Invalid("base64", "base64 is set along with text; keep one of them")
	}
	return c.write(body.FileTarget, body.FileOptions, bytes.NewReader(append(body.Bytes, body.Text...)))
}

// files checks a file call's path and user, and returns the files as that user has them.
func (c *call) files(op wire.Op, target wire.FileTarget) (session.Files, error) {
	if err := cmp.Or(op.CheckPath(target.Path), target.User.Validate()); err != nil {
		return nil, err
	}
	return c.tenant.Session(target.ID).As(target.User), nil
}

func (c *call) write(target wire.FileTarget, with schema.FileOptions, content io.Reader) (any, error) {
	files, err := c.files(wire.OpSessionWrite, target)
	if err = cmp.Or(err, with.Validate()); err != nil {
		return nil, err
	}
	return files.WriteWith(c.ctx, target.Path, with, content)
}

func removeFile(c *call) (any, error) {
	body, err := decode[wire.FileTarget](c)
	if err != nil {
		return nil, err
	}
	files, err := c.files(wire.OpSessionRemove, body)
	if err != nil {
		return nil, err
	}
	return struct{}{}, files.Remove(c.ctx, body.Path)
}

// readFile answers with one slice of a file, or of a folder's listing.
func readFile(c *call) (any, error) {
	body, err := decode[struct {
		position
		Path string      `json:"path,omitempty"`
		User schema.User `json:"user,omitempty"`
	}](c)
	if err = cmp.Or(err, body.check()); err != nil {
		return nil, err
	}
	files, err := c.files(wire.OpSessionRead, wire.FileTarget{Target: body.Target, Path: body.Path, User: body.User})
	if err != nil {
		return nil, err
	}
	path := cmp.Or(body.Path, ".")
	info, err := files.Stat(c.ctx, path)
	if err != nil {
		return nil, err
	}
	if info.Type == schema.FileFolder {
		entries, err := files.List(c.ctx, path)
		if err != nil {
			return nil, err
		}
		listing, err := wire.Marshal(wire.Listing{Entries: append([]schema.FileInfo{}, entries...)})
		return c.sliceOf(listing, body.Offset).describe(info.Type, int64(crc32.ChecksumIEEE(listing))), err
	}
	var data bytes.Buffer
	data.Grow(int(max(0, min(info.SizeBytes-body.Offset, int64(c.room())))))
	err = files.Read(c.ctx, path, body.Offset, int64(c.room()), &data)
	return newSlice(data.Bytes(), info.SizeBytes).describe(info.Type, info.ModifiedAt.UnixNano()), err
}

func (s slice) describe(kind schema.FileType, version int64) slice {
	s.header.Set(wire.HeaderFileType, string(kind))
	s.header.Set(wire.HeaderVersion, fmt.Sprintf("%x", version))
	return s
}
