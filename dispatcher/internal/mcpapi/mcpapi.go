// Package mcpapi serves the Model Context Protocol at /mcp.
//
// Every request stands alone, so any dispatcher can take it. A client is known
// by the Mcp-Session-Id that it got with its handshake.
package mcpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/hashicorp/go-hclog"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/mcptools"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	sessionHeader = "Mcp-Session-Id"
	// firstWithoutHandshake is the protocol version that dropped session ids.
	firstWithoutHandshake = "2026-07-28"
)

type server struct {
	gate  door.Gate
	log   hclog.Logger
	calls calls
}

// Register adds /mcp to mux.
func Register(mux *http.ServeMux, gate door.Gate, log hclog.Logger) {
	s := &server{gate: gate, log: log}
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if err := s.serve(w, r); err != nil {
			doorhttp.Refuse(w, r, err)
		}
	})
}

func (s *server) serve(w http.ResponseWriter, r *http.Request) error {
	tenant, err := s.gate.ByKey(doorhttp.BearerKey(r))
	if err != nil {
		return err
	}
	budget.Of(r.Context()).For(tenant.Name())
	sandbox, err := sandboxOptions(r.URL.Query())
	if err != nil {
		return err
	}
	id := cmp.Or(r.Header.Get(sessionHeader), rand.Text())
	connection := &mcptools.Connection{Fleet: fleet{tenant}, ID: tenant.Name() + "/" + id, Sandbox: sandbox}
	if r.Method == http.MethodDelete {
		if err := connection.Close(r.Context()); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	msg, err := peek(r)
	if err != nil {
		return err
	}
	if msg.Method == "initialize" {
		w.Header().Set(sessionHeader, rand.Text())
	}
	ctx, done := s.calls.track(r.Context(), connection.ID, msg)
	defer done()
	tools := mcptools.NewServer(connection)
	tools.AddReceivingMiddleware(mcptools.EndWith(ctx), preferHandshake)
	mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{
		Stateless:           true,
		MaxRequestBodyBytes: schema.MaxBodyBytes,
		// The dispatcher checks Host itself, and allows a proxy once it has keys.
		DisableLocalhostProtection: true,
	}).ServeHTTP(w, r)
	return nil
}

// sandboxOptions reads what `sandfleet mcp` takes as flags.
func sandboxOptions(query url.Values) (schema.SessionRequest, error) {
	req := schema.SessionRequest{Tier: schema.Tier(query.Get("tier")), Image: query.Get("image"), Network: query.Get("network")}
	for name, limit := range map[string]*int64{"memory_mb": &req.Limits.MemoryMB, "disk_mb": &req.Limits.DiskMB} {
		var err error
		if *limit, err = strconv.ParseInt(cmp.Or(query.Get(name), "0"), 10, 64); err != nil {
			return req, schema.Errorf(schema.CodeInvalidRequest, "%s must be a whole number of MiB", name)
		}
	}
	return req, req.Validate()
}

// preferHandshake advertises only the versions that have a session id, which
// keeps a client's state with no help from its model. A client that insists on
// a later one is served too, and must pass session_id to each tool.
func preferHandshake(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, req)
		if offer, ok := result.(*mcp.DiscoverResult); ok && offer != nil {
			offer.SupportedVersions = slices.DeleteFunc(slices.Clone(offer.SupportedVersions), func(v string) bool { return v >= firstWithoutHandshake })
		}
		return result, err
	}
}
