package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

type natsTransport struct {
	nc     *nats.Conn
	tenant string
}

var tenantName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,31}$`)

// dialNATS connects to a server, or to one of a comma-separated list.
func dialNATS(address string, o options) (transport, error) {
	var servers []string
	var login *url.Userinfo
	for server := range strings.SplitSeq(address, ",") {
		u, err := url.Parse(strings.TrimSpace(server))
		if err != nil || u.Host == "" {
			return nil, errBadURL
		}
		login, u.User = cmp.Or(login, u.User), nil
		servers = append(servers, u.String())
	}
	address = strings.Join(servers, ",")
	tenant := cmp.Or(o.tenant, login.Username(), os.Getenv("SANDFLEET_TENANT"), "default")
	if !tenantName.MatchString(tenant) {
		return nil, fmt.Errorf("%q is no tenant's name; those match %s", tenant, tenantName)
	}
	opts := []nats.Option{
		nats.Name("sandfleet client"),
		nats.CustomInboxPrefix(wire.InboxPrefix(tenant)),
		nats.MaxReconnects(-1),
		nats.PermissionErrOnSubscribe(true),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // The default prints to stderr.
	}
	if password, _ := login.Password(); password != "" || o.key != "" {
		opts = append(opts, nats.UserInfo(cmp.Or(login.Username(), tenant), cmp.Or(password, o.key)))
	}
	nc, err := nats.Connect(address, append(opts, o.nats...)...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, schema.Errorf(schema.CodeUnauthenticated,
			"NATS refused the tenant %q; name yours in the URL (nats://TENANT@host) or SANDFLEET_TENANT, and set SANDFLEET_API_KEY to its key", tenant)
	}
	if err != nil {
		return nil, unreachable(address, err)
	}
	return &natsTransport{nc: nc, tenant: tenant}, nil
}

func (t *natsTransport) close() { t.nc.Close() }

// room is how long a body may be and still leave space for headers.
func (t *natsTransport) room() int {
	most := int(t.nc.MaxPayload())
	return most - min(4096, most/2)
}

func (t *natsTransport) do(ctx context.Context, c call) ([]byte, error) {
	x, err := t.begin(ctx, c.emit)
	if err != nil {
		return nil, err
	}
	defer x.end()
	var reply *nats.Msg
	if c.content != nil {
		reply, err = x.upload(wire.Upload{To: c.op, ID: c.id, Path: c.path, User: c.user, FileOptions: c.file, LayerTarget: c.layer}, c.content)
	} else if body := envelope(c, 0); len(body) > t.room() {
		reply, err = x.upload(wire.Upload{To: c.op}, bytes.NewReader(body))
	} else {
		reply, err = x.call(c.op, body)
	}
	if err != nil {
		return nil, err
	}
	if reply.Header.Get(wire.HeaderNext) == "" && c.op != wire.OpBatch {
		return x.whole(reply.Data)
	}
	var answer bytes.Buffer
	err = x.follow(reply, &answer)
	return answer.Bytes(), err
}

// envelope returns a call's body, with what HTTP has in its URL added.
func envelope(c call, offset int64) []byte {
	if c.submit {
		return append([]byte(`{"wait":false,`), c.body[1:]...)
	}
	if c.id == "" && c.body != nil {
		return c.body
	}
	head, _ := json.Marshal(struct {
		ID     string      `json:"id,omitempty"`
		Path   string      `json:"path,omitempty"`
		User   schema.User `json:"user,omitempty"`
		Wait   bool        `json:"wait,omitempty"`
		Offset int64       `json:"offset,omitempty"`
		wire.Query
		wire.ImageTarget
		wire.LayerTarget
		item
		schema.Reading
	}{c.id, c.path, c.user, c.wait, offset, c.query, c.image, c.layer, c.item, c.reading})
	if len(bytes.TrimSpace(c.body)) <= len("{}") {
		return head
	}
	head[len(head)-1] = ','
	return append(head, c.body[1:]...)
}
