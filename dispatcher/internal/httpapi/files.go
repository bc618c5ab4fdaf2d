package httpapi

import (
	"cmp"
	"errors"
	"io"
	"net/http"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func writeFile(c *call) error {
	path := c.r.PathValue("path")
	if err := cmp.Or(wire.OpSessionWrite.CheckPath(path), c.file.Validate()); err != nil {
		return err
	}
	info, err := c.files().WriteWith(c.ctx(), path, c.file, uploadedBody{c.r.Body})
	return c.answer(http.StatusOK, info, err)
}

// uploadedBody puts a broken upload down to the caller, not to the fleet.
type uploadedBody struct{ io.Reader }

func (b uploadedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = doorhttp.BrokenBody(err)
	}
	return n, err
}

func removeFile(c *call) error {
	path := c.r.PathValue("path")
	if err := wire.OpSessionRemove.CheckPath(path); err != nil {
		return err
	}
	return c.done(c.files().Remove(c.ctx(), path))
}

func readFile(c *call) error {
	path := cmp.Or(c.r.PathValue("path"), ".")
	if err := wire.OpSessionRead.CheckPath(path); err != nil {
		return err
	}
	files := c.files()
	info, err := files.Stat(c.ctx(), path)
	if err != nil {
		return err
	}
	if info.Type == schema.FileFolder {
		entries, err := files.List(c.ctx(), path)
		c.w.Header().Set(wire.HeaderFileType, string(info.Type))
		return c.answer(http.StatusOK, wire.Listing{Entries: append([]schema.FileInfo{}, entries...)}, err)
	}
	out := &download{w: c.w, mime: "application/octet-stream", size: info.SizeBytes}
	if c.r.Method != http.MethodHead {
		err = files.Read(c.ctx(), path, 0, info.SizeBytes, out)
	}
	return out.end(c, err)
}
