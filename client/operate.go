package client

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Caller says whose key the client has, and what the policy allows.
func (c *Client) Caller(ctx context.Context) (schema.Caller, error) {
	return ask[schema.Caller](ctx, c, call{op: wire.OpCaller, repeatable: true})
}

// For returns a client for an operator, whose lists have only one tenant's work, and whose names of
// images are that tenant's. What it makes is still its own. It shares the connections of c.
func (c *Client) For(tenant string) *Client {
	narrowed := *c
	narrowed.tenant = tenant
	return &narrowed
}

// Executions returns one page of jobs and cells, newest first: a tenant's own, or for an operator every tenant's.
func (c *Client) Executions(ctx context.Context, filter schema.ExecutionFilter) (schema.ExecutionPage, error) {
	filter.Tenant = cmp.Or(filter.Tenant, c.tenant)
	return ask[schema.ExecutionPage](ctx, c, call{op: wire.OpExecutionList, query: wire.QueryOf(filter), repeatable: true})
}

// AllExecutions goes through the pages of Executions. An error comes last.
func (c *Client) AllExecutions(ctx context.Context, filter schema.ExecutionFilter) iter.Seq2[schema.Execution, error] {
	return func(yield func(schema.Execution, error) bool) {
		for filter := filter; ; {
			page, err := c.Executions(ctx, filter)
			if err != nil {
				yield(schema.Execution{}, err)
				return
			}
			for _, e := range page.Executions {
				if !yield(e, nil) {
					return
				}
			}
			if filter.Cursor = page.Next; page.Next == "" {
				return
			}
		}
	}
}

// Execution describes a job or a cell, and what it ran. Result has its output.
func (c *Client) Execution(ctx context.Context, id string) (schema.ExecutionDetails, error) {
	return ask[schema.ExecutionDetails](ctx, c, call{op: wire.OpExecutionGet, id: id, repeatable: true})
}

// Usage says what tenants have used, and what they hold against their quotas.
func (c *Client) Usage(ctx context.Context, filter schema.UsageFilter) (schema.UsageReport, error) {
	query := wire.Query{Tenant: cmp.Or(filter.Tenant, c.tenant), Since: wire.FormatTime(filter.Since), Until: wire.FormatTime(filter.Until)}
	return ask[schema.UsageReport](ctx, c, call{op: wire.OpUsage, query: query, repeatable: true})
}

// Activity returns the fleet's recent throughput, latency and backlog. A window of zero is schema.DefaultActivityWindow.
func (c *Client) Activity(ctx context.Context, window time.Duration) (schema.Activity, error) {
	return ask[schema.Activity](ctx, c, call{op: wire.OpActivity, query: wire.Query{WindowMS: window.Milliseconds()}, repeatable: true})
}

// BuildLog returns the log of the latest build of an image's name, which may have failed.
func (c *Client) BuildLog(ctx context.Context, name string) (schema.BuildLog, error) {
	return askByName[schema.BuildLog](ctx, c, wire.OpImageLog, name, wire.Query{Tenant: c.tenant})
}

// Cordon has a worker take no new job or session. Like Uncordon and Drain, it is for operators.
func (c *Client) Cordon(ctx context.Context, worker string) (schema.WorkerStatus, error) {
	return askByName[schema.WorkerStatus](ctx, c, wire.OpWorkerCordon, worker, wire.Query{})
}

// Uncordon undoes Cordon, and ends a drain.
func (c *Client) Uncordon(ctx context.Context, worker string) (schema.WorkerStatus, error) {
	return askByName[schema.WorkerStatus](ctx, c, wire.OpWorkerUncordon, worker, wire.Query{})
}

// Drain cordons a worker and has its sessions move. It returns at once: Fleet shows the worker as Draining until it is empty.
func (c *Client) Drain(ctx context.Context, worker string) (schema.WorkerStatus, error) {
	return askByName[schema.WorkerStatus](ctx, c, wire.OpWorkerDrain, worker, wire.Query{})
}

func askByName[T any](ctx context.Context, c *Client, op wire.Op, name string, query wire.Query) (none T, _ error) {
	if name == "" {
		return none, wire.Invalid("name", "name is missing")
	}
	return ask[T](ctx, c, call{op: op, image: wire.ImageTarget{Name: name}, query: query, repeatable: true})
}
