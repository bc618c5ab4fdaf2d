// Package httpapi is the HTTP door: the routes under /v1, and the probes.
package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// handler answers a call, or returns the refusal to send.
type handler func(c *call) error

// route is what one path offers.
type route struct {
	methods map[string]handler
	// public routes need no key.
	public bool
	// query names the query parameters that the route takes, with spaces between.
	query string
	// about is what an operator's calls reach across tenants.
	about door.Kind
}

func routes() map[string]route {
	type on = map[string]handler
	return map[string]route{
		"/healthz":                          {public: true, methods: on{"GET": health}},
		"/readyz":                           {public: true, methods: on{"GET": ready}},
		"/v1/fleet":                         {methods: on{"GET": fleet}},
		"/v1/executions":                    {query: "wait tenant status label session since until limit cursor", methods: on{"POST": execute, "GET": listExecutions}},
		"/v1/executions/{id}/details":       {methods: on{"GET": executionDetails}},
		"/v1/executions/{id}":               {query: "wait", methods: on{"GET": result, "DELETE": cancel}},
		"/v1/batches":                       {query: "wait", methods: on{"POST": runBatch}},
		"/v1/sessions":                      {query: "label tenant", methods: on{"POST": createSession, "GET": listSessions}},
		"/v1/sessions/{id}":                 {methods: on{"GET": getSession, "PATCH": extendSession, "DELETE": deleteSession}},
		"/v1/sessions/{id}/executions":      {query: "wait", methods: on{"POST": executeCell}},
		"/v1/sessions/{id}/files/{path...}": {query: "user mode metadata", methods: on{"PUT": writeFile, "GET": readFile, "DELETE": removeFile}},
		"/v1/sessions/{id}/pause":           {methods: on{"POST": pauseSession}},
		"/v1/sessions/{id}/resume":          {methods: on{"POST": resumeSession}},
		"/v1/sessions/{id}/snapshots":       {methods: on{"POST": snapshotSession}},
		"/v1/sessions/{id}/fork":            {methods: on{"POST": forkSession}},
		"/v1/sessions/{id}/rollback":        {methods: on{"POST": rollbackSession}},
		"/v1/sessions/{id}/egress":          {methods: on{"PUT": setEgress}},
		"/v1/sessions/{id}/usage":           {methods: on{"GET": usage}},

		"/v1/sessions/{id}/contexts":                 {methods: on{"GET": listContexts}},
		"/v1/sessions/{id}/contexts/{context}":       {methods: on{"DELETE": deleteContext}},
		"/v1/sessions/{id}/commands":                 {methods: on{"POST": startCommand, "GET": listCommands}},
		"/v1/sessions/{id}/commands/{pid}/output":    {query: "from wait_ms", methods: on{"GET": onCommand(readOutput)}},
		"/v1/sessions/{id}/commands/{pid}/input":     {methods: on{"POST": onCommand(sendInput)}},
		"/v1/sessions/{id}/commands/{pid}/signal":    {methods: on{"POST": onCommand(sendSignal)}},
		"/v1/sessions/{id}/commands/{pid}/resize":    {methods: on{"POST": onCommand(resize)}},
		"/v1/sessions/{id}/watches":                  {methods: on{"POST": createWatch}},
		"/v1/sessions/{id}/watches/{watch}":          {query: "from wait_ms", methods: on{"GET": readChanges, "DELETE": deleteWatch}},
		"/v1/sessions/{id}/ports":                    {methods: on{"POST": port}},
		"/v1/sessions/{id}/connections":              {methods: on{"POST": connect}},
		"/v1/sessions/{id}/connections/{connection}": {query: "from wait_ms", methods: on{"POST": send, "GET": receive, "DELETE": disconnect}},

		"/v1/snapshots":             {query: "tenant", methods: on{"GET": listSnapshots}},
		"/v1/snapshots/{id}":        {methods: on{"GET": getSnapshot, "DELETE": deleteSnapshot}},
		"/v1/images":                {query: "tenant", methods: on{"POST": createImage, "GET": listImages}},
		"/v1/images/{name}":         {query: "tenant", methods: on{"GET": getImage, "DELETE": deleteImage}},
		"/v1/images/{name}/archive": {query: "tenant", methods: on{"GET": exportImage}},
		"/v1/build-logs/{name...}":  {query: "tenant", methods: on{"GET": buildLog}},
		"/v1/layers":                {query: "tier", methods: on{"POST": putLayer}},
		"/v1/layers/{digest}":       {query: "tier", methods: on{"GET": getLayer, "PUT": putLayer}},

		"/v1/caller":                  {methods: on{"GET": caller}},
		"/v1/usage":                   {query: "tenant since until", methods: on{"GET": usageReport}},
		"/v1/fleet/activity":          {query: "window_ms", methods: on{"GET": activity}},
		"/v1/workers/{name}/cordon":   {methods: on{"POST": onWorker(door.Tenant.CordonWorker)}},
		"/v1/workers/{name}/uncordon": {methods: on{"POST": onWorker(door.Tenant.UncordonWorker)}},
		"/v1/workers/{name}/drain":    {methods: on{"POST": onWorker(door.Tenant.DrainWorker)}},
	}
}

// Register adds the door's routes to mux, and under "/" the refusal of every
// path that no door serves. Serve mux through Guard.
func Register(mux *http.ServeMux, gate door.Gate, log hclog.Logger) {
	for pattern, route := range routes() {
		route.about = kindOf(pattern)
		serve := func(w http.ResponseWriter, r *http.Request) {
			route.serve(&call{w: w, r: r, gate: gate, log: log})
		}
		mux.HandleFunc(pattern, serve)
		if bare, ok := strings.CutSuffix(pattern, "/{path...}"); ok {
			mux.HandleFunc(bare, serve)
		}
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		doorhttp.Refuse(w, r, schema.Errorf(schema.CodeNotFound,
			"there is no route %.200q; the API is at /v1/executions, /v1/batches, /v1/sessions, /v1/snapshots, /v1/images, /v1/usage and /v1/fleet, and the console at /console/", r.URL.Path))
	})
}

// Keyed returns next behind a check of the caller's API key.
func Keyed(check func(key string) error, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := check(doorhttp.BearerKey(r)); err != nil {
			doorhttp.Refuse(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (rt route) serve(c *call) {
	method := c.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	handle, ok := rt.methods[method]
	if !ok {
		allowed := strings.Join(slices.Sorted(maps.Keys(rt.methods)), ", ")
		c.w.Header().Set("Allow", allowed)
		doorhttp.RefuseAs(c.w, c.r, http.StatusMethodNotAllowed,
			schema.Errorf(schema.CodeInvalidRequest, "this route does not take %.20s; use %s", method, allowed))
		return
	}
	err := rt.admit(c)
	if err == nil {
		err = handle(c)
	}
	if err != nil {
		doorhttp.Refuse(c.w, c.r, err)
	}
}

// admit finds the call's tenant and reads its query.
func (rt route) admit(c *call) (err error) {
	if rt.public {
		return nil
	}
	if c.tenant, err = c.gate.ByKey(doorhttp.BearerKey(c.r)); err != nil {
		return err
	}
	budget.Of(c.ctx()).For(c.tenant.Name())
	query, err := url.ParseQuery(c.r.URL.RawQuery)
	if err != nil { // Passing over a filter would select more than was meant.
		return schema.Errorf(schema.CodeInvalidRequest, "the query cannot be read (%v); write a semicolon as %%3B, and a percent sign as %%25", err)
	}
	for name, values := range query {
		if !slices.Contains(strings.Fields(rt.query), name) {
			return wire.Invalid(name, "the query parameter %.50q is unknown here; this route takes %s, and all else goes in the body",
				name, cmp.Or(strings.ReplaceAll(rt.query, " ", ", "), "none"))
		}
		if err := c.setParameter(name, values); err != nil {
			return err
		}
	}
	return rt.reach(c)
}

func (c *call) setParameter(name string, values []string) (err error) {
	if known, err := c.setQuery(name, values[0]); known && len(values) == 1 {
		return err
	}
	switch value := values[0]; {
	case name == "status":
		c.query.Status = values
	case name == "label" && len(values) == 1 && value == "":
	case name == "label":
		c.query.Labels, err = wire.ParseLabels(values)
	case name == "metadata":
		c.file.Metadata, err = wire.ParsePairs(name, values)
	case len(values) > 1:
		return wire.Invalid(name, "%s is %.50q; give it once", name, strings.Join(values, ","))
	case name == "tier":
		c.tier = schema.Tier(value)
	case name == "mode":
		c.file.Mode = value
	case name == "from":
		c.reading.From = value
	case name == "user":
		c.user = schema.User(value)
		return c.user.Validate()
	case name == "wait_ms":
		if c.reading.WaitMS, err = strconv.ParseInt(value, 10, 64); err != nil {
			return wire.Invalid(name, "wait_ms is %.50q; use a whole number up to %d", value, schema.MaxWaitMS)
		}
	default:
		c.wait = new(bool)
		if *c.wait, err = strconv.ParseBool(value); err != nil {
			return wire.Invalid(name, "wait is %.50q; use true or false", value)
		}
	}
	return err
}

func health(c *call) error {
	return c.answer(http.StatusOK, map[string]string{"status": "ok"}, nil)
}

func ready(c *call) error {
	return c.answer(http.StatusOK, map[string]string{"status": "ready"}, c.gate.Ready(c.ctx()))
}

func fleet(c *call) error {
	status, err := c.tenant.Fleet(c.ctx())
	return c.answer(http.StatusOK, status, err)
}
