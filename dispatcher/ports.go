package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

var domainPattern = regexp.MustCompile(`^([a-z0-9-]{1,63}\.)*[a-z][a-z0-9-]{0,62}$`)

// parsePortDomain gives a bare domain the scheme and the port of the API's URL.
func parsePortDomain(setting, apiURL string) (door.PortDomain, error) {
	api, err := url.Parse(apiURL)
	if err != nil {
		return door.PortDomain{}, err
	}
	text := strings.ToLower(strings.TrimSuffix(strings.Replace(strings.TrimSpace(setting), "*.", "", 1), "/"))
	if !strings.Contains(text, ":") {
		text = net.JoinHostPort(cmp.Or(text, "localhost"), api.Port())
	}
	if !strings.Contains(text, "://") {
		text = api.Scheme + "://" + text
	}
	u, err := url.Parse(text)
	if err != nil || text != u.Scheme+"://"+u.Host || u.Scheme != "http" && u.Scheme != "https" || !domainPattern.MatchString(u.Hostname()) {
		return door.PortDomain{}, fmt.Errorf("--port-domain is %q; write it like sandboxes.example, or as browsers see it, like https://sandboxes.example", setting)
	}
	return door.PortDomain{Scheme: u.Scheme, Host: strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])}, nil
}

func (t tenant) PortDomain() door.PortDomain { return t.d.portDomain }
func (t tenant) CheckPublicPorts() error     { return t.rules.CheckPublicPorts() }

func (t tenant) Port(ctx context.Context, id string, req schema.PortRequest) (schema.Port, error) {
	return serve(ctx, t, "port", func(ctx context.Context) (schema.Port, error) {
		if err := req.Validate(); err != nil {
			return schema.Port{}, err
		}
		info, err := t.GetSession(ctx, id)
		if err != nil {
			return schema.Port{}, err
		}
		if info.PortToken == "" {
			return schema.Port{}, schema.Errorf(schema.CodeConflict, "session %s was started by an earlier release, which has no ports; pause it without its memory and resume it, or create another", id)
		}
		address, token := t.d.portDomain.URL(id, req.Port), door.PortToken(info, req.Port)
		if !info.Ports.Public || !t.rules.AllowPublicPorts {
			address.RawQuery = door.TokenParameter + "=" + token
		}
		return schema.Port{URL: address.String(), Token: token}, nil
	})
}

func (g gate) BySession(ctx context.Context, id string) (door.Tenant, schema.Session, error) {
	for _, rules := range g.d.policy.Load().All() {
		if _, ok := queue.ParseSession(rules.Name, id); ok {
			t := tenant{d: g.d, rules: rules}
			// Two tenants may share the checksum of an id.
			if info, err := t.GetSession(ctx, id); !wire.HasCode(err, schema.CodeNotFound) {
				return t, info, err
			}
		}
	}
	return nil, schema.Session{}, relay.NoSession(id)
}

// ByToken searches for one caller at a time, since callers need no key to ask.
func (g gate) ByToken(ctx context.Context, matches func(token string) bool) (door.Tenant, schema.Session, error) {
	if err := g.d.searching.Acquire(ctx, 1); err != nil {
		return nil, schema.Session{}, err
	}
	_ = g.d.keeper.follow(ctx) // A session that it misses is not found.
	found := slices.DeleteFunc(g.d.ledger.tokens(), func(t heldToken) bool { return !matches(t.token) })
	g.d.searching.Release(1)
	if len(found) == 0 {
		return nil, schema.Session{}, schema.Errorf(schema.CodeNotFound, "no session has that token")
	}
	return g.BySession(ctx, slices.MinFunc(found, func(a, b heldToken) int { return a.since.Compare(b.since) }).session)
}
