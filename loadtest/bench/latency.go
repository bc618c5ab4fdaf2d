package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/report"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

// tierTargets holds targets by tier and baseline.
type tierTargets map[schema.Tier]map[string]target

// rivals are the baselines that a user might choose in place of each tier.
var rivals = map[schema.Tier][]string{
	schema.TierProcess:   {bare, bubblewrap},
	schema.TierContainer: {bare, ctrRun},
	schema.TierMicroVM:   {bare},
}

// walled is rivals less ctr run, for work that the start of a container would swamp.
func walled(tier schema.Tier) []string {
	return slices.DeleteFunc(slices.Clone(rivals[tier]), func(name string) bool { return name == ctrRun })
}

func (b *bench) print(ctx context.Context) error {
	return b.latency(ctx, "print", standardLibrary, builtin("trivial"), tierTargets{
		schema.TierProcess:   {bare: atMost(0.25)},
		schema.TierContainer: {ctrRun: atMost(0.1)},
	})
}

func (b *bench) pandas(ctx context.Context) error {
	return b.latency(ctx, "pandas", packages, builtin("pandas"), tierTargets{
		schema.TierProcess:   {bare: atMost(0.025)},
		schema.TierContainer: {bare: atMost(0.1), ctrRun: atMost(0.1)},
	})
}

func (b *bench) latency(ctx context.Context, name string, n needs, cases []workload.Case, targets tierTargets) error {
	byTier := make([][]*contender, len(b.tiers))
	for i, tier := range b.tiers {
		var err error
		if byTier[i], err = b.contenders(ctx, tier, n, cases, rivals[tier]...); err != nil {
			return err
		}
	}
	if err := b.timeAlone(ctx, slices.Concat(byTier...)); err != nil {
		return err
	}
	for i, tier := range b.tiers {
		b.compareAll(fmt.Sprintf("%s, %s, median", tier, name), "ms", byTier[i], (*contender).median, targets[tier])
	}
	return nil
}

func (b *bench) cell(ctx context.Context) error {
	for _, tier := range b.tiers {
		if err := b.cellOn(ctx, tier); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) cellOn(ctx context.Context, tier schema.Tier) error {
	all, err := b.contenders(ctx, tier, standardLibrary, printing("nothing", schema.Request{}, ""), bare)
	if err != nil {
		return err
	}
	f, err := b.dev(ctx, tier)
	if err != nil {
		return err
	}
	session, err := f.CreateSession(ctx, schema.SessionRequest{})
	if err != nil {
		return err
	}
	all[0].target = func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		result, err := session.Run(ctx, schema.Request{})
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
	if err := b.timeAlone(ctx, all); err != nil {
		return err
	}
	targets := tierTargets{schema.TierProcess: {bare: atMost(0.15)}}
	b.compareAll(fmt.Sprintf("%s, empty cell, median", tier), "ms", all, (*contender).median, targets[tier])
	return session.Delete(ctx)
}

func (b *bench) cases(ctx context.Context) error {
	const inputs, rounds, code = 100, 3, "print(2 * int(input()), 'is the double')"
	var (
		batch   = schema.Request{Code: code}
		singles []workload.Case
		outputs []string
	)
	for n := range inputs {
		stdin, stdout := fmt.Sprintln(n), fmt.Sprintln(2*n, "is the double")
		batch.Cases = append(batch.Cases, schema.Case{Stdin: stdin})
		singles = append(singles, printing("one case", schema.Request{Code: code, Stdin: stdin}, stdout)...)
		outputs = append(outputs, fmt.Sprintf("%q", stdout))
	}
	targets := tierTargets{schema.TierProcess: {bare: atLeast(3)}}
	for _, tier := range b.tiers {
		all, err := b.contenders(ctx, tier, standardLibrary, singles, bare)
		if err != nil {
			return err
		}
		all[0].cases = []workload.Case{workload.NewCase("100 cases", batch, map[string]any{"status": schema.StatusOK, "cases_has": outputs})}
		if err := b.warmUp(ctx, all, func(c *contender) []workload.Case { return c.cases[:1] }); err != nil {
			return err
		}
		err = b.interleave(b.count(rounds), all, func(c *contender, _ int) error {
			_, took, err := load(ctx, c.target, c.cases, drive.Shape{Concurrency: 1, Jobs: len(c.cases)})
			c.scores = append(c.scores, took.Seconds()/inputs)
			return err
		})
		if err != nil {
			return err
		}
		b.compareAll(fmt.Sprintf("%s, 100 cases in turn", tier), "cases/s", all, (*contender).perSecond, targets[tier])
	}
	return nil
}

func (b *bench) tail(ctx context.Context) error {
	targets := map[schema.Tier]target{schema.TierProcess: atMost(3)}
	for _, tier := range b.tiersOf("tail", schema.TierProcess, schema.TierMicroVM) {
		f, err := b.dev(ctx, tier)
		if err != nil {
			return err
		}
		b.rest()
		// Enough callers that the fleet never waits for one.
		flood, took, err := load(ctx, f.RunJSON, builtin("trivial"), drive.Shape{Concurrency: 8 * b.concurrency, Duration: b.length(4 * time.Second)})
		if err != nil {
			return err
		}
		peak := float64(len(flood)) / took.Seconds()
		b.rest()
		even, _, err := load(ctx, f.RunJSON, builtin("trivial"), drive.Shape{Concurrency: 1024, Rate: peak / 2, Duration: b.length(10 * time.Second)})
		if err != nil {
			return err
		}
		b.table.state(fmt.Sprintf("%s, print, peak throughput", tier), "jobs/s", peak, target{})
		what := fmt.Sprintf("%s, print, p99 at %s jobs/s", tier, report.Number(peak/2))
		b.table.compare(what, "ms", percentile(even, 99), "median", median(even), targets[tier])
	}
	return nil
}
