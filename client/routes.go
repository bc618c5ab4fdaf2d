package client

import (
	"net/url"
	"strings"

	"github.com/sandfleet/sandfleet/internal/wire"
)

var routes = map[wire.Op]struct{ method, path string }{
	wire.OpExec:          {"POST", "/v1/executions"},
	wire.OpSubmit:        {"POST", "/v1/executions?wait=false"},
	wire.OpResult:        {"GET", "/v1/executions/{id}"},
	wire.OpCancel:        {"DELETE", "/v1/executions/{id}"},
	wire.OpFleet:         {"GET", "/v1/fleet"},
	wire.OpSessionCreate: {"POST", "/v1/sessions"},
	wire.OpSessionList:   {"GET", "/v1/sessions"},
	wire.OpSessionGet:    {"GET", "/v1/sessions/{id}"},
	wire.OpSessionExtend: {"PATCH", "/v1/sessions/{id}"},
	wire.OpSessionDelete: {"DELETE", "/v1/sessions/{id}"},
	wire.OpSessionExec:   {"POST", "/v1/sessions/{id}/executions"},
	wire.OpSessionWrite:  {"PUT", "/v1/sessions/{id}/files/{path}"},
	wire.OpSessionRead:   {"GET", "/v1/sessions/{id}/files/{path}"},
	wire.OpSessionRemove: {"DELETE", "/v1/sessions/{id}/files/{path}"},

	wire.OpSessionPause:    {"POST", "/v1/sessions/{id}/pause"},
	wire.OpSessionResume:   {"POST", "/v1/sessions/{id}/resume"},
	wire.OpSessionSnapshot: {"POST", "/v1/sessions/{id}/snapshots"},
	wire.OpSessionFork:     {"POST", "/v1/sessions/{id}/fork"},
	wire.OpSessionRollback: {"POST", "/v1/sessions/{id}/rollback"},
	wire.OpSnapshotList:    {"GET", "/v1/snapshots"},
	wire.OpSnapshotGet:     {"GET", "/v1/snapshots/{id}"},
	wire.OpSnapshotDelete:  {"DELETE", "/v1/snapshots/{id}"},

	wire.OpImageCreate: {"POST", "/v1/images"},
	wire.OpImageList:   {"GET", "/v1/images"},
	wire.OpImageGet:    {"GET", "/v1/images/{name}"},
	wire.OpImageDelete: {"DELETE", "/v1/images/{name}"},
	wire.OpImageExport: {"GET", "/v1/images/{name}/archive"},
	wire.OpLayerGet:    {"GET", "/v1/layers/{digest}"},
	wire.OpLayerPut:    {"PUT", "/v1/layers/{digest}"},
}

// route returns the call's HTTP method, and its path with the query.
func (c call) route() (method, path string) {
	route := routes[c.op]
	if c.op == wire.OpLayerPut && c.layer.Digest == "" {
		route.method, route.path = "POST", "/v1/layers"
	}
	path = route.path
	for name, value := range map[string]string{"{id}": c.id, "{path}": c.path, "{name}": c.image.Name, "{digest}": c.layer.Digest} {
		path = strings.Replace(path, name, wire.Segment(value), 1)
	}
	if query := c.query(); len(query) > 0 {
		path += "?" + query.Encode()
	}
	return route.method, path
}

func (c call) query() url.Values {
	query := url.Values{}
	if c.wait {
		query.Set("wait", "true")
	}
	if c.user != "" {
		query.Set("user", string(c.user))
	}
	if c.layer.Tier != "" {
		query.Set("tier", string(c.layer.Tier))
	}
	for key, value := range c.labels {
		query.Add("label", key+"="+value)
	}
	return query
}
