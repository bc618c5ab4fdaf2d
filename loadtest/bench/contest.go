package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

// The names of the contenders.
const (
	sandfleet  = "sandfleet"
	bare       = "bare python3"
	bubblewrap = "bubblewrap"
	earlier    = "earlier release"
	ctrRun     = "ctr run"
)

// contender is one way to run a tier's programs, and what it scored.
type contender struct {
	name   string
	target drive.Target
	cases  []workload.Case
	scores []float64
	// round, if set, runs a race's round in place of one call of target for each job.
	round func(context.Context, []workload.Case, drive.Shape) error
}

func (c *contender) runRound(ctx context.Context, cases []workload.Case, shape drive.Shape) error {
	if c.round != nil {
		return c.round(ctx, cases, shape)
	}
	_, _, err := load(ctx, c.target, cases, shape)
	return err
}

// contenders returns the tier's fleet and then the named baselines, all set to run the same cases.
func (b *bench) contenders(ctx context.Context, tier schema.Tier, n needs, cases []workload.Case, baselines ...string) ([]*contender, error) {
	root, err := b.rootOf(ctx, tier)
	if err != nil {
		return nil, err
	}
	f, err := b.dev(ctx, tier)
	if err != nil {
		return nil, err
	}
	all := []*contender{{name: sandfleet, target: f.RunJSON, cases: cases}}
	for _, name := range baselines {
		command := root.bare
		switch name {
		case bubblewrap:
			command = root.bubblewrap
		case ctrRun:
			socket, err := f.containerdSocket()
			if err != nil {
				return nil, err
			}
			command = root.ctrRun(socket)
		}
		all = append(all, &contender{name: name, target: root.target(command, n), cases: cases})
	}
	return all, nil
}

// interleave gives each contender one turn in each round, in the opposite order
// every other round, so that a drift in the machine's speed favours none.
func (b *bench) interleave(rounds int, all []*contender, turn func(c *contender, round int) error) error {
	order := slices.Clone(all)
	for round := range rounds {
		for _, c := range order {
			b.rest()
			if err := turn(c, round); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		slices.Reverse(order)
	}
	return nil
}

// warmUp fills caches and pools on every side, unmeasured.
func (b *bench) warmUp(ctx context.Context, all []*contender, cases func(*contender) []workload.Case) error {
	return b.interleave(1, all, func(c *contender, _ int) error {
		_, _, err := load(ctx, c.target, cases(c), drive.Shape{Concurrency: 1, Jobs: len(cases(c))})
		return err
	})
}

// timeAlone scores the latency of single jobs on a machine at rest.
func (b *bench) timeAlone(ctx context.Context, all []*contender) error {
	const rounds, turnLength = 8, 400 * time.Millisecond
	if err := b.warmUp(ctx, all, func(c *contender) []workload.Case { return c.cases }); err != nil {
		return err
	}
	return b.interleave(b.count(rounds), all, func(c *contender, _ int) error {
		for end := time.Now().Add(turnLength); ; b.rest() {
			latency, _, err := load(ctx, c.target, c.cases, drive.Shape{Concurrency: 1, Jobs: 1})
			c.scores = append(c.scores, latency...)
			if err != nil || time.Now().After(end) {
				return err
			}
		}
	})
}

// compareAll adds a row for each baseline. targets is keyed by baseline.
func (b *bench) compareAll(what, unit string, all []*contender, figure func(*contender) float64, targets map[string]target) {
	for _, baseline := range all[1:] {
		b.table.compare(what, unit, figure(all[0]), baseline.name, figure(baseline), targets[baseline.name])
	}
}

func (c *contender) median() float64 { return median(c.scores) }

func (c *contender) mean() float64 {
	sum := 0.0
	for _, score := range c.scores {
		sum += score
	}
	return sum / float64(len(c.scores))
}

// perSecond is the throughput of a contender whose scores are seconds a job.
func (c *contender) perSecond() float64 { return 1 / c.mean() }
