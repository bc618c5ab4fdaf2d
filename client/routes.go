package client

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/internal/wire"
)

var routes = map[wire.Op]struct{ method, path string }{
	wire.OpExec:          {"POST", "/v1/executions"},
	wire.OpSubmit:        {"POST", "/v1/executions?wait=false"},
	wire.OpBatch:         {"POST", "/v1/batches"},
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

	wire.OpSessionEgress: {"PUT", "/v1/sessions/{id}/egress"},
	wire.OpSessionUsage:  {"GET", "/v1/sessions/{id}/usage"},
	wire.OpSessionPort:   {"POST", "/v1/sessions/{id}/ports"},
	wire.OpContextList:   {"GET", "/v1/sessions/{id}/contexts"},
	wire.OpContextDelete: {"DELETE", "/v1/sessions/{id}/contexts/{context}"},

	wire.OpCommandStart:  {"POST", "/v1/sessions/{id}/commands"},
	wire.OpCommandList:   {"GET", "/v1/sessions/{id}/commands"},
	wire.OpCommandOutput: {"GET", "/v1/sessions/{id}/commands/{pid}/output"},
	wire.OpCommandInput:  {"POST", "/v1/sessions/{id}/commands/{pid}/input"},
	wire.OpCommandSignal: {"POST", "/v1/sessions/{id}/commands/{pid}/signal"},
	wire.OpCommandResize: {"POST", "/v1/sessions/{id}/commands/{pid}/resize"},

	wire.OpWatchCreate:  {"POST", "/v1/sessions/{id}/watches"},
	wire.OpWatchChanges: {"GET", "/v1/sessions/{id}/watches/{watch}"},
	wire.OpWatchDelete:  {"DELETE", "/v1/sessions/{id}/watches/{watch}"},

	wire.OpConnectionOpen:    {"POST", "/v1/sessions/{id}/connections"},
	wire.OpConnectionSend:    {"POST", "/v1/sessions/{id}/connections/{connection}"},
	wire.OpConnectionReceive: {"GET", "/v1/sessions/{id}/connections/{connection}"},
	wire.OpConnectionClose:   {"DELETE", "/v1/sessions/{id}/connections/{connection}"},

	wire.OpImageCreate: {"POST", "/v1/images"},
	wire.OpImageList:   {"GET", "/v1/images"},
	wire.OpImageGet:    {"GET", "/v1/images/{name}"},
	wire.OpImageDelete: {"DELETE", "/v1/images/{name}"},
	wire.OpImageExport: {"GET", "/v1/images/{name}/archive"},
	wire.OpLayerGet:    {"GET", "/v1/layers/{digest}"},
	wire.OpLayerPut:    {"PUT", "/v1/layers/{digest}"},
	wire.OpImageLog:    {"GET", "/v1/build-logs/{name}"},

	wire.OpExecutionList:  {"GET", "/v1/executions"},
	wire.OpExecutionGet:   {"GET", "/v1/executions/{id}/details"},
	wire.OpCaller:         {"GET", "/v1/caller"},
	wire.OpUsage:          {"GET", "/v1/usage"},
	wire.OpActivity:       {"GET", "/v1/fleet/activity"},
	wire.OpWorkerCordon:   {"POST", "/v1/workers/{name}/cordon"},
	wire.OpWorkerUncordon: {"POST", "/v1/workers/{name}/uncordon"},
	wire.OpWorkerDrain:    {"POST", "/v1/workers/{name}/drain"},
}

// route returns the call's HTTP method, and its path with the query.
func (c call) route() (method, path string) {
	route := routes[c.op]
	if c.op == wire.OpLayerPut && c.layer.Digest == "" {
		route.method, route.path = "POST", "/v1/layers"
	}
	if path = route.path; strings.Contains(path, "{") {
		path = c.fill(path)
	}
	if query := c.parameters(); len(query) > 0 {
		path += "?" + query.Encode()
	}
	return route.method, path
}

func (c call) fill(path string) string {
	for _, part := range [...][2]string{
		{"{id}", c.id}, {"{path}", c.path}, {"{name}", c.image.Name}, {"{digest}", c.layer.Digest},
		{"{pid}", strconv.Itoa(c.item.PID)}, {"{watch}", c.item.Watch}, {"{connection}", c.item.Connection}, {"{context}", c.item.Context},
	} {
		path = strings.Replace(path, part[0], wire.Segment(part[1]), 1)
	}
	return path
}

func (c call) parameters() url.Values {
	query := url.Values{}
	if c.wait || c.submit {
		query.Set("wait", strconv.FormatBool(c.wait))
	}
	for i, number := range [...]int64{c.reading.WaitMS, c.query.Limit, c.query.WindowMS} {
		if number != 0 {
			query.Set([...]string{"wait_ms", "limit", "window_ms"}[i], strconv.FormatInt(number, 10))
		}
	}
	for _, pair := range [...][2]string{
		{"user", string(c.user)}, {"tier", string(c.layer.Tier)}, {"mode", c.file.Mode}, {"from", c.reading.From},
		{"tenant", c.query.Tenant}, {"status", strings.Join(c.query.Status, ",")}, {"session", c.query.Session},
		{"since", c.query.Since}, {"until", c.query.Until}, {"cursor", c.query.Cursor},
	} {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	for key, value := range c.file.Metadata {
		query.Add("metadata", key+"="+value)
	}
	for key, value := range c.query.Labels {
		query.Add("label", key+"="+value)
	}
	return query
}
