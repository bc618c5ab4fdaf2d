package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

// eachAlone calls measure on each tier, with a new fleet of one worker.
func (b *bench) eachAlone(ctx context.Context, measure func(*fleet) error) error {
	for _, tier := range b.tiers {
		if err := b.alone(ctx, tier, measure); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) alone(ctx context.Context, tier schema.Tier, measure func(*fleet) error) error {
	f, err := b.split(ctx, tier, 1, b.concurrency)
	if err != nil {
		return err
	}
	defer f.release()
	if err := measure(f); err != nil {
		return fmt.Errorf("%s: %w", tier, err)
	}
	return nil
}

// sessionAfter returns a new session that has run a cell which prints nothing.
func (f *fleet) sessionAfter(ctx context.Context, limits schema.Limits, code string) (*client.Session, error) {
	limits.TimeoutMS = startTimeout.Milliseconds()
	session, err := f.CreateSession(ctx, schema.SessionRequest{Limits: limits})
	if err != nil {
		return nil, err
	}
	return session, expect(ctx, session, code, "")
}

func expect(ctx context.Context, session *client.Session, code, stdout string) error {
	result, err := session.Run(ctx, schema.Request{Code: code})
	if err == nil && (result.Status != schema.StatusOK || result.Stdout != stdout) {
		err = fmt.Errorf("a cell was %s and printed %q, not %q: %s", result.Status, result.Stdout, stdout, strings.TrimSpace(result.Stderr))
	}
	return err
}

// timed returns the milliseconds that an act takes on a machine at rest.
func (b *bench) timed(act func() error) (float64, error) {
	b.rest()
	began := time.Now()
	err := act()
	return time.Since(began).Seconds() * 1000, err
}

// each acts count times, as many at once as a baseline does.
func (b *bench) each(count int, act func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(b.concurrency)
	for i := range count {
		group.Go(func() error { return act(i) })
	}
	return group.Wait()
}
