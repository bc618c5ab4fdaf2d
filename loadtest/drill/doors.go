package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
)

// doors are one tenant's ways into the fleet.
type doors struct {
	// clients has one for each dispatcher, and last one that uses NATS.
	clients []*client.Client
	// silence is how long a call's first try may take.
	silence time.Duration
}

func (d doors) close() {
	for _, door := range d.clients {
		door.Close()
	}
}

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
	for try, silence := 0, d.silence; ; try++ {
		attempt, cancel := context.WithTimeout(ctx, silence)
		result, err := do(attempt, d.clients[(first+try)%len(d.clients)])
		if attempt.Err() != nil {
			silence += time.Second // On a slow machine, repeats only add to the load.
		}
		cancel()
		refusal, refused := errors.AsType[*schema.Error](err)
		if err == nil || refused && refusal.Code != schema.CodeUnavailable && !isFull(err) || final != nil && final(err) {
			return result, err
		}
		if launch.Sleep(ctx, min(time.Duration(try)*100*time.Millisecond, time.Second)) != nil {
			return result, fmt.Errorf("no answer in %d tries, the last: %w", try+1, err)
		}
	}
}
