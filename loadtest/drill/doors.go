package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/loadtest/internal/rig"
	"github.com/sandfleet/sandfleet/schema"
)

// doors are one tenant's ways into the fleet.
type doors []*client.Client

// call must be safe to repeat.
type call func(context.Context, *client.Client) (schema.Result, error)

func execute(r schema.Request) call {
	return func(ctx context.Context, c *client.Client) (schema.Result, error) { return c.Run(ctx, r) }
}

func submit(r schema.Request) call {
	return func(ctx context.Context, c *client.Client) (schema.Result, error) { return c.Submit(ctx, r) }
}

func wait(id string) call {
	return func(ctx context.Context, c *client.Client) (schema.Result, error) { return c.Wait(ctx, id) }
}

func cancelJob(id string) call {
	return func(ctx context.Context, c *client.Client) (schema.Result, error) { return c.Cancel(ctx, id) }
}

// insist acts as a careful caller does: when a door is silent, broken, busy or
// full, it tries the next. Any other refusal is final, not_found above all,
// and so is an error that the optional final accepts.
func (d doors) insist(ctx context.Context, first int, do call, final func(error) bool) (schema.Result, error) {
	for try := 0; ; try++ {
		// The wait grows, so that a slow machine gets through in the end.
		attempt, cancel := context.WithTimeout(ctx, 3*time.Second+time.Duration(try/len(d))*time.Second)
		result, err := do(attempt, d[(first+try)%len(d)])
		cancel()
		refusal, refused := errors.AsType[*schema.Error](err)
		if err == nil || refused && refusal.Code != schema.CodeUnavailable && !isFull(err) || final != nil && final(err) {
			return result, err
		}
		if rig.Sleep(ctx, min(time.Duration(try)*100*time.Millisecond, time.Second)) != nil {
			return result, fmt.Errorf("no answer in %d tries, the last: %w", try+1, err)
		}
	}
}
