package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// reach has the call made as the tenant whose work it is about.
func (rt route) reach(c *call) (err error) {
	target := door.Target{Kind: rt.about, ID: c.id() + c.r.PathValue("name"), Tenant: c.query.Tenant}
	switch {
	case rt.about == "":
		return nil
	case rt.about != door.AboutList || c.r.Method != http.MethodPost:
		target.Call = c.r.Method + " " + c.r.URL.Path[:min(len(c.r.URL.Path), 4096)]
		if c.user == schema.Root {
			target.Call += "?user=root"
		}
		c.tenant, err = c.tenant.Reach(c.ctx(), target)
		return err
	}
	for name := range c.r.URL.Query() {
		if name != "wait" {
			return wire.Invalid(name, "%s only filters a list; the settings of something new go in the body", name)
		}
	}
	return nil
}

// kindOf returns what the routes of a pattern are about.
func kindOf(pattern string) door.Kind {
	for prefix, kind := range map[string]door.Kind{
		"/v1/executions": door.AboutExecution, "/v1/sessions": door.AboutSession, "/v1/snapshots": door.AboutSnapshot,
		"/v1/images": door.AboutImage, "/v1/build-logs": door.AboutImage, "/v1/usage": door.AboutList,
	} {
		if pattern == prefix {
			return door.AboutList
		} else if strings.HasPrefix(pattern, prefix+"/") {
			return kind
		}
	}
	return ""
}

// setQuery reports whether a parameter is one of wire.Query's that are given once.
func (c *call) setQuery(name, value string) (known bool, err error) {
	q := &c.query
	if text := map[string]*string{"tenant": &q.Tenant, "session": &q.Session, "since": &q.Since, "until": &q.Until, "cursor": &q.Cursor}[name]; text != nil {
		*text = value
		return true, nil
	}
	number := map[string]*int64{"limit": &q.Limit, "window_ms": &q.WindowMS}[name]
	if number != nil && value != "" {
		if *number, err = strconv.ParseInt(value, 10, 64); err != nil || *number < 1 {
			return true, wire.Invalid(name, "%s is %.50q; use a whole number from 1 up", name, value)
		}
	}
	return number != nil, nil
}

func caller(c *call) error { return c.answer(http.StatusOK, c.tenant.Caller(), nil) }

func listExecutions(c *call) error {
	filter, err := c.query.Executions()
	if err != nil {
		return err
	}
	page, err := c.tenant.ListExecutions(c.ctx(), filter)
	return c.answer(http.StatusOK, page, err)
}

func executionDetails(c *call) error {
	details, err := c.tenant.ExecutionDetails(c.ctx(), c.id())
	return c.answer(http.StatusOK, details, err)
}

func usageReport(c *call) error {
	filter, err := c.query.Usage()
	if err != nil {
		return err
	}
	report, err := c.tenant.UsageReport(c.ctx(), filter)
	return c.answer(http.StatusOK, report, err)
}

func activity(c *call) error {
	points, err := c.tenant.Activity(c.ctx(), c.query.WindowMS)
	return c.answer(http.StatusOK, points, err)
}

func onWorker(order func(door.Tenant, context.Context, string) (schema.WorkerStatus, error)) handler {
	return func(c *call) error {
		status, err := order(c.tenant, c.ctx(), c.r.PathValue("name"))
		return c.answer(http.StatusOK, status, err)
	}
}
