package natsapi

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func writeFile(c *call) (any, error) {
	body, err := decode[struct {
		wire.Target
		schema.InputFile
	}](c)
	if err != nil {
		return nil, err
	}
	if body.Text != "" && len(body.Bytes) > 0 {
		return nil, wire.Invalid("base64", "base64 is set along with text; keep one of them")
	}
	return c.write(body.ID, body.Path, bytes.NewReader(append(body.Bytes, body.Text...)))
}

func (c *call) write(id, path string, content io.Reader) (any, error) {
	if err := wire.OpSessionWrite.CheckPath(path); err != nil {
		return nil, err
	}
	return c.tenant.Session(id).Write(c.ctx, path, content)
}

func removeFile(c *call) (any, error) {
	body, err := decode[wire.FileTarget](c)
	if err = cmp.Or(err, wire.OpSessionRemove.CheckPath(body.Path)); err != nil {
		return nil, err
	}
	return struct{}{}, c.tenant.Session(body.ID).Remove(c.ctx, body.Path)
}

// readFile answers with one slice of a file, or of a folder's listing.
func readFile(c *call) (any, error) {
	body, err := decode[struct {
		position
		Path string `json:"path,omitempty"`
	}](c)
	if err = cmp.Or(err, wire.OpSessionRead.CheckPath(body.Path), body.check()); err != nil {
		return nil, err
	}
	files, path := c.tenant.Session(body.ID), cmp.Or(body.Path, ".")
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
