package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

// eachWithEarlier calls measure on each tier, with a fleet of this build and one
// of the earlier release.
func (b *bench) eachWithEarlier(ctx context.Context, name string, measure func(schema.Tier, map[string]*fleet) error) error {
	if b.earlier.path == "" {
		b.table.skipped(name, "needs --earlier")
		return nil
	}
	for _, tier := range b.tiers {
		now, err := b.dev(ctx, tier)
		if err != nil {
			return err
		}
		before, err := b.devOf(ctx, b.earlier, tier)
		if err != nil {
			return fmt.Errorf("%s: %w", earlier, err)
		}
		if err := measure(tier, map[string]*fleet{sandfleet: now, earlier: before}); err != nil {
			return err
		}
	}
	return nil
}

func bothReleases(fleets map[string]*fleet, cases []workload.Case) []*contender {
	return []*contender{
		{name: sandfleet, target: fleets[sandfleet].RunJSON, cases: cases},
		{name: earlier, target: fleets[earlier].RunJSON, cases: cases},
	}
}

func (b *bench) againstEarlier(ctx context.Context) error {
	return b.eachWithEarlier(ctx, "release", func(tier schema.Tier, fleets map[string]*fleet) error {
		all := bothReleases(fleets, builtin("trivial"))
		if err := b.timeAlone(ctx, all); err != nil {
			return err
		}
		b.compareAll(fmt.Sprintf("%s, print, median", tier), "ms", all, (*contender).median, map[string]target{earlier: atMost(1)})
		r := race{name: "print", rounds: slices.Repeat([][]workload.Case{builtin("trivial=200")}, 8), warmUp: []string{"trivial=20"}}
		return b.timeRace(ctx, tier, bothReleases(fleets, nil), r, map[string]target{earlier: atLeast(1)})
	})
}

func (b *bench) sessionReady(ctx context.Context) error {
	// The first sessions load what later ones find ready.
	const unmeasured, rounds = 2, 30
	return b.eachWithEarlier(ctx, "session", func(tier schema.Tier, fleets map[string]*fleet) error {
		created, answered := bothReleases(fleets, nil), bothReleases(fleets, nil)
		err := b.interleave(unmeasured+b.count(rounds), created, func(c *contender, round int) error {
			create, firstCell, err := fleets[c.name].timeSession(ctx)
			if round >= unmeasured {
				twin := answered[slices.Index(created, c)]
				c.scores, twin.scores = append(c.scores, create.Seconds()*1000), append(twin.scores, firstCell.Seconds()*1000)
			}
			return err
		})
		if err != nil {
			return err
		}
		targets := map[string]target{earlier: below(2)}
		b.compareAll(fmt.Sprintf("%s, new session, median", tier), "ms", created, (*contender).median, targets)
		b.compareAll(fmt.Sprintf("%s, new session and first cell, median", tier), "ms", answered, (*contender).median, targets)
		return nil
	})
}

// timeSession returns how long after the request a session existed, and had
// answered a cell. It then deletes the session and lets the pools refill.
func (f *fleet) timeSession(ctx context.Context) (create, firstCell time.Duration, err error) {
	warm, err := f.warmSandboxes(ctx)
	if err != nil {
		return 0, 0, err
	}
	f.bench.rest()
	began := time.Now()
	session, err := f.CreateSession(ctx, schema.SessionRequest{})
	if create = time.Since(began); err != nil {
		return 0, 0, err
	}
	result, err := session.Run(ctx, schema.Request{Code: "print(6 * 7)"})
	if firstCell = time.Since(began); err == nil && result.Stdout != "42\n" {
		err = fmt.Errorf("the first cell was %s and printed %q", result.Status, result.Stdout)
	}
	if err = errors.Join(err, session.Delete(ctx)); err != nil {
		return 0, 0, err
	}
	return create, firstCell, f.awaitRefill(ctx, warm)
}

// awaitRefill gives up after a while, since a pool may also shrink for good.
func (f *fleet) awaitRefill(ctx context.Context, warm int) error {
	const pause, most = 500 * time.Millisecond, 20
	for range most {
		if err := launch.Sleep(ctx, pause); err != nil {
			return err
		}
		if now, err := f.warmSandboxes(ctx); err != nil || now >= warm {
			return err
		}
	}
	return nil
}

func (f *fleet) warmSandboxes(ctx context.Context) (warm int, err error) {
	status, err := f.Fleet(ctx)
	for _, tier := range status.Tiers {
		warm += tier.Warm
	}
	return warm, err
}
