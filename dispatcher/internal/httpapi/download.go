package httpapi

import (
	"net/http"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// download holds its headers back until the first byte, so that a read that
// fails at once can still be refused.
type download struct {
	w     http.ResponseWriter
	mime  string
	size  int64
	begun bool
}

func (d *download) begin() {
	if !d.begun {
		d.begun = true
		d.w.Header().Set(wire.HeaderFileType, string(schema.FileRegular))
		doorhttp.SetContent(d.w, d.mime, d.size)
	}
}

func (d *download) Write(p []byte) (int, error) {
	d.begin()
	return d.w.Write(p)
}

// end takes the outcome of the writing, and returns it if it can still be sent.
func (d *download) end(c *call, err error) error {
	if err == nil {
		d.begin()
	} else if d.begun {
		// A broken connection is the one way left to say that the file is not whole.
		c.log.Debug("download broke off", "path", c.r.URL.EscapedPath(), "error", err)
		panic(http.ErrAbortHandler)
	}
	return err
}
