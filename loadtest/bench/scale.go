package main

import (
	"context"
	"fmt"
	"os"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

// The measures of the queue use the lightest tier that was asked for.
func (b *bench) lightest() schema.Tier { return b.tiers[0] }

func (b *bench) burst(ctx context.Context) error {
	f, err := b.dev(ctx, b.lightest())
	if err != nil {
		return err
	}
	// Jobs wait in the queue for longer than this limit, which must not count.
	cases := printing("print", schema.Request{Code: "print(6 * 7)", Limits: schema.Limits{TimeoutMS: 200}}, "42\n")
	shape, failed := drive.Shape{Concurrency: 128, Jobs: b.count(2000)}, 0
	drive.Run(ctx, f.RunJSON, workload.NewSource(cases, nil, 1), shape, func(s drive.Sample) {
		if s.Kind == workload.Correct {
			return
		}
		if failed++; failed == 1 {
			fmt.Fprintf(os.Stderr, "burst: the first failure was %s: %s\n", s.Kind, s.Problem)
		}
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	b.table.state(fmt.Sprintf("%s, burst of %d, 128 at a time, 200 ms limit", f.tier, shape.Jobs), "failed", float64(failed), atMost(0))
	return nil
}

func (b *bench) workers(ctx context.Context) error {
	const slots, jobsPerSlot, rounds = 2, 8, 2
	cases := printing("sleep", schema.Request{Code: "import time; time.sleep(0.5); print('awake')"}, "awake\n")
	var all []*contender
	slotsOf := map[*contender]int{}
	for _, workers := range []int{8, 1} {
		f, err := b.split(ctx, b.lightest(), workers, slots)
		if err != nil {
			return err
		}
		defer f.release()
		c := &contender{name: fmt.Sprint("with ", workers), target: f.RunJSON}
		all, slotsOf[c] = append(all, c), workers*slots
	}
	// The first round is not scored.
	err := b.interleave(1+rounds, all, func(c *contender, round int) error {
		shape := drive.Shape{Concurrency: 2 * slotsOf[c], Jobs: slotsOf[c] * b.count(jobsPerSlot)}
		if round == 0 {
			shape.Jobs = slotsOf[c]
		}
		_, took, err := load(ctx, c.target, cases, shape)
		if round > 0 {
			c.scores = append(c.scores, took.Seconds()/float64(shape.Jobs))
		}
		return err
	})
	if err != nil {
		return err
	}
	b.compareAll(fmt.Sprintf("%s, sleeping jobs, 8 workers", b.lightest()), "jobs/s", all, (*contender).perSecond, map[string]target{"with 1": atLeast(7)})
	return nil
}
