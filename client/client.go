// Package client calls a Sandfleet fleet over HTTP or NATS, with the same
// reach on both.
//
// What a program did is in its schema.Result, never in an error. An error is
// the fleet's refusal, a *schema.Error, or else a failure to reach the fleet.
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Client is a connection to a fleet. It is safe for concurrent use.
type Client struct {
	transport transport
	retries   int
	// tenant is the one that For named.
	tenant string
}

// transport carries calls to a dispatcher. It does not retry.
type transport interface {
	// do returns the JSON of the call's answer.
	do(ctx context.Context, c call) ([]byte, error)
	// read copies a file, or a folder's listing, to w if it is of the wanted type.
	read(ctx context.Context, c call, want schema.FileType, w io.Writer) error
	// download copies an answer of any length to w.
	download(ctx context.Context, c call, w io.Writer) error
	close()
}

// call is one request, in terms that both transports can express.
type call struct {
	op       wire.Op
	id, path string
	wait     bool
	// submit is set on a batch whose caller does not wait.
	submit bool
	// user is set on file calls only.
	user    schema.User
	file    schema.FileOptions
	item    item
	reading schema.Reading
	// query filters a list, and image also names a worker.
	query wire.Query
	image wire.ImageTarget
	layer wire.LayerTarget
	// body is a JSON object, and content the bytes of a file.
	body    []byte
	content io.Reader
	// open gives the content anew for each try.
	open func() (io.ReadCloser, error)
	emit func(schema.Event)
	// repeatable is true if making the call twice does no more than once.
	repeatable bool
}

// item names something in a session.
type item struct {
	PID        int    `json:"pid,omitempty"`
	Watch      string `json:"watch,omitempty"`
	Connection string `json:"connection,omitempty"`
	Context    string `json:"context,omitempty"`
}

type options struct {
	key, tenant string
	retries     int
	http        *http.Client
	nats        []nats.Option
}

// Option adjusts a new Client.
type Option func(*options)

// WithAPIKey sets the key, in place of $SANDFLEET_API_KEY.
func WithAPIKey(key string) Option { return func(o *options) { o.key = key } }

// WithTenant names the tenant on NATS, where a key alone does not. Without it
// the tenant is the URL's user, else $SANDFLEET_TENANT, else "default".
func WithTenant(name string) Option { return func(o *options) { o.tenant = name } }

// WithRetries sets how often a call is repeated while the fleet is out of
// reach, full or unavailable. The default is 4. No retry runs a program twice,
// nor forks, snapshots, rolls back or builds twice.
func WithRetries(n int) Option { return func(o *options) { o.retries = n } }

// WithHTTPClient sends HTTP calls through h, whose Timeout must allow for the
// longest job or build, and for a session that is moving between workers.
func WithHTTPClient(h *http.Client) Option { return func(o *options) { o.http = h } }

// WithNATSOptions adds to the options of a NATS connection, such as its
// credentials or certificates.
func WithNATSOptions(opts ...nats.Option) Option {
	return func(o *options) { o.nats = append(o.nats, opts...) }
}

// New returns a client of the fleet at url: http:// or https://, or for NATS
// nats:// or tls://. An empty url means $SANDFLEET_URL, else the address of
// `sandfleet dev`. Only a NATS client connects at once.
func New(url string, opts ...Option) (*Client, error) {
	o := options{key: os.Getenv("SANDFLEET_API_KEY"), retries: 4}
	for _, opt := range opts {
		opt(&o)
	}
	o.key = strings.TrimSpace(o.key)
	url = strings.TrimSpace(cmp.Or(url, os.Getenv("SANDFLEET_URL"), "http://127.0.0.1:8642"))

	c := &Client{retries: o.retries}
	var err error
	switch scheme, _, _ := strings.Cut(url, "://"); scheme {
	case "http", "https":
		c.transport, err = newHTTP(url, o)
	case "nats", "tls":
		c.transport, err = dialNATS(url, o)
	default:
		err = errBadURL
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// errBadURL does not quote the URL, which may hold a password.
var errBadURL = errors.New("the fleet's URL (SANDFLEET_URL) is not valid; write it like http://127.0.0.1:8642 or nats://127.0.0.1:4222")

// Close releases the client's connections. Jobs and sessions go on.
func (c *Client) Close() error {
	c.transport.close()
	return nil
}

// Fleet describes the fleet's workers and queues.
func (c *Client) Fleet(ctx context.Context) (schema.Fleet, error) {
	return ask[schema.Fleet](ctx, c, call{op: wire.OpFleet, repeatable: true})
}

// ask makes a call and decodes its answer.
func ask[T any](ctx context.Context, c *Client, call call) (answer T, err error) {
	data, err := c.do(ctx, call)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, fmt.Errorf("the answer is not a Sandfleet fleet's; check the URL: %w", err)
	}
	return answer, nil
}

// askWith is ask for a call that has a body.
func askWith[T any](ctx context.Context, c *Client, call call, body any) (answer T, err error) {
	if call.body, err = wire.Marshal(body); err != nil {
		return answer, err
	}
	return ask[T](ctx, c, call)
}

// tell makes a call that has a body, and no answer.
func (c *Client) tell(ctx context.Context, call call, body any) (err error) {
	if call.body, err = wire.Marshal(body); err == nil {
		_, err = c.do(ctx, call)
	}
	return err
}
