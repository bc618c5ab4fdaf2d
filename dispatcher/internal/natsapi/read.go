package natsapi

import (
	"cmp"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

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
	whole, err := c.storedJSON(body.ID)
	return c.sliceOf(whole, body.Offset), err
}

// storedJSON returns the JSON of an execution's result. It comes from the
// store, so it is the same on whichever dispatcher a read lands.
func (c *call) storedJSON(id string) ([]byte, error) {
	key := resultKey{c.name, id}
	if whole := c.results.get(key); whole != nil {
		return whole, nil
	}
	res, err := c.tenant.Result(c.ctx, id, false)
	if err != nil {
		return nil, err
	}
	if !res.Status.Final() {
		return nil, schema.Errorf(schema.CodeConflict, `the execution is still %s; first ask for its result with "wait": true`, res.Status)
	}
	whole, err := wire.Marshal(res)
	if err == nil {
		c.results.put(key, whole)
	}
	return whole, err
}

// summarize returns the small fields of a result and the size of the whole.
func (c *call) summarize(res schema.Result) ([]byte, error) {
	whole, err := c.storedJSON(res.ID)
	if err != nil {
		return nil, err
	}
	res.SizeBytes = int64(len(whole))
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

type resultKey struct{ tenant, id string }

// resultCache spares a reader of many slices from loading the result for each.
type resultCache struct {
	mu      sync.Mutex
	entries map[resultKey][]byte
	size    int
}

func (c *resultCache) get(key resultKey) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key]
}

func (c *resultCache) put(key resultKey, whole []byte) {
	const lifetime, capacity = 15 * time.Second, 3 * schema.MaxBodyBytes
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(key)
	for other := range c.entries {
		if c.size+len(whole) <= capacity {
			break
		}
		c.drop(other)
	}
	if c.entries == nil {
		c.entries = map[resultKey][]byte{}
	}
	c.entries[key] = whole
	c.size += len(whole)
	time.AfterFunc(lifetime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.drop(key)
	})
}

func (c *resultCache) drop(key resultKey) {
	c.size -= len(c.entries[key])
	delete(c.entries, key)
}
