package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

// race is a throughput measure. Every contender runs the same jobs.
type race struct {
	name  string
	needs needs
	// rounds holds the cases of each round.
	rounds [][]workload.Case
	// warmUp names built-in workloads that load what the cases will need.
	warmUp    []string
	baselines []string
	// concurrency, if set, takes the place of --concurrency.
	concurrency int
}

func (b *bench) humanEval(ctx context.Context) error {
	name, cases, want := b.corpus(b.humanEvalPath, atLeast(2), "trivial=190", "cpu=10")
	for _, tier := range b.tiersOf("humaneval", schema.TierProcess, schema.TierMicroVM) {
		r := race{name: name, needs: standardLibrary, rounds: slices.Repeat([][]workload.Case{cases}, 4), warmUp: []string{"trivial"}, baselines: rivals[tier]}
		if err := b.race(ctx, tier, r, want); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) ds1000(ctx context.Context) error {
	name, cases, want := b.corpus(b.ds1000Path, atLeast(7), "pandas=40", "plot=20")
	// One pass takes the baseline long enough, so each round has a part of it.
	r := race{name: name, needs: packages, warmUp: []string{"pandas", "plot"}}
	for part, parts := 0, min(2, len(cases)); part < parts; part++ {
		r.rounds = append(r.rounds, workload.Every(cases, part, parts))
	}
	for _, tier := range b.tiersOf("ds1000", schema.TierProcess, schema.TierMicroVM) {
		r.baselines = rivals[tier]
		if err := b.race(ctx, tier, r, want); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) ctr(ctx context.Context) error {
	r := race{name: "print", needs: standardLibrary, rounds: slices.Repeat([][]workload.Case{builtin("trivial=40")}, 4), warmUp: []string{"trivial"}, baselines: []string{ctrRun}}
	if len(b.tiersOf("ctr", schema.TierContainer)) == 0 {
		return nil
	}
	return b.race(ctx, schema.TierContainer, r, tierTargets{schema.TierContainer: {ctrRun: atLeast(1)}})
}

// corpus returns the cases at path, with the process tier's target. The mix
// that stands in for an empty path is other work, and so has no target.
func (b *bench) corpus(path string, want target, standIn ...string) (string, []workload.Case, tierTargets) {
	if path == "" {
		return fmt.Sprint("built-in ", standIn), builtin(standIn...), nil
	}
	return filepath.Base(path), b.corpora[path], tierTargets{schema.TierProcess: {bare: want}}
}

func (b *bench) race(ctx context.Context, tier schema.Tier, r race, targets tierTargets) error {
	all, err := b.contenders(ctx, tier, r.needs, nil, r.baselines...)
	if err != nil {
		return err
	}
	return b.timeRace(ctx, tier, all, r, targets[tier])
}

func (b *bench) timeRace(ctx context.Context, tier schema.Tier, all []*contender, r race, targets map[string]target) error {
	if err := b.warmUp(ctx, all, func(*contender) []workload.Case { return builtin(r.warmUp...) }); err != nil {
		return err
	}
	concurrency := cmp.Or(r.concurrency, b.concurrency)
	err := b.interleave(len(r.rounds), all, func(c *contender, round int) error {
		cases, started := r.rounds[round], time.Now()
		shape := drive.Shape{Concurrency: concurrency, Jobs: b.count(len(cases))}
		err := c.runRound(ctx, cases, shape)
		// The clock runs until the pool is as full as the turn found it, so
		// that a fleet gains nothing from work done ahead.
		b.rest()
		c.scores = append(c.scores, time.Since(started).Seconds()/float64(shape.Jobs))
		return err
	})
	if err != nil {
		return err
	}
	b.compareAll(fmt.Sprintf("%s, %s, %d at a time", tier, r.name, concurrency), "jobs/s", all, (*contender).perSecond, targets)
	return nil
}
