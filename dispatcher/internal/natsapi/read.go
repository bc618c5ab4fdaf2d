package natsapi

import (
	"cmp"
	"io"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// position is where a slice begins.
type position struct {
	wire.Target
	Offset int64 `json:"offset,omitempty"`
}

func (p position) check() error {
	if p.Offset < 0 {
		return wire.Invalid("offset", "offset is %d; start at 0, then add the length of each slice", p.Offset)
	}
	return nil
}

func newSlice(data []byte, size int64) slice {
	return slice{data, nats.Header{wire.HeaderSize: {strconv.FormatInt(size, 10)}}}
}

// sliceOf returns as much of whole from offset as a message holds.
func (s *server) sliceOf(whole []byte, offset int64) slice {
	rest := whole[min(offset, int64(len(whole))):]
	return newSlice(rest[:min(len(rest), s.room())], int64(len(whole)))
}

func readResult(c *call) (any, error) {
	body, err := decode[position](c)
	if err = cmp.Or(err, body.check()); err != nil {
		return nil, err
	}
	size, content, err := c.storedJSON(body.ID, body.Offset)
	if err != nil {
		return nil, err
	}
	data := make([]byte, min(max(size-body.Offset, 0), int64(c.room())))
	_, err = io.ReadFull(content, data)
	return newSlice(data, size), err
}

// storedJSON returns the JSON of an execution's result. It comes from the
// store, so it is the same on whichever dispatcher a read lands.
func (c *call) storedJSON(id string, offset int64) (size int64, content io.Reader, err error) {
	res, err := c.tenant.Result(c.ctx, id, false)
	if err != nil {
		return 0, nil, err
	}
	if res.Large == nil && !res.Status.Final() {
		return 0, nil, schema.Errorf(schema.CodeConflict, `the execution is still %s; first ask for its result with "wait": true`, res.Status)
	}
	return door.JSON(c.ctx, res, offset)
}

// summarize returns the small fields of a result and the size of the whole.
func (c *call) summarize(large door.Result) ([]byte, error) {
	size, content, err := c.storedJSON(large.ID, 0)
	if err != nil {
		return nil, err
	}
	if size <= int64(c.room()) { // The store had room only for a cell's verdict.
		return io.ReadAll(content)
	}
	res, err := large.Whole(c.ctx)
	if err != nil {
		return nil, err
	}
	res.SizeBytes = size
	res.StdoutBytes, res.StderrBytes, res.Outputs, res.Files, res.Cases, res.Omitted = nil, nil, nil, nil, nil, nil
	// Five texts are kept at most, and JSON can turn a byte into six.
	most := min(4096, c.room()/64)
	if e := res.Exception; e != nil && max(len(e.Name), len(e.Message), len(e.Traceback)) > most {
		res.Exception = nil
	}
	// A long stream is left out, since an empty one would be taken for true.
	short := func(text *string) *string {
		if len(*text) > most {
			return nil
		}
		return text
	}
	return wire.Marshal(struct {
		schema.Result
		Stdout *string `json:"stdout,omitempty"`
		Stderr *string `json:"stderr,omitempty"`
	}{res, short(&res.Stdout), short(&res.Stderr)})
}
