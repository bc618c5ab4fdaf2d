package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/schema"
)

// output compares what printing costs a program, which is what its cpu_ms and its timeout must cover.
func (b *bench) output(ctx context.Context) error {
	const lines, rounds = 400_000, 9
	var stdout strings.Builder
	for n := range lines {
		fmt.Fprintln(&stdout, n)
	}
	request := schema.Request{Code: fmt.Sprintf("for n in range(%d):\n    print(n)\n", lines), Limits: schema.Limits{OutputBytes: int64(stdout.Len())}}
	targets := tierTargets{schema.TierProcess: {bare: atMost(1.5)}}
	for _, tier := range b.tiers {
		all, err := b.contenders(ctx, tier, standardLibrary, printing("lines", request, stdout.String()), walled(tier)...)
		if err != nil {
			return err
		}
		err = b.interleave(b.count(rounds), all, func(c *contender, _ int) error {
			_, _, err := load(ctx, c.scoringCPU, c.cases, drive.Shape{Concurrency: 1, Jobs: 1})
			return err
		})
		if err != nil {
			return err
		}
		b.compareAll(fmt.Sprintf("%s, 400,000 lines, CPU, median", tier), "ms", all, (*contender).median, targets[tier])
	}
	return nil
}

// scoringCPU is the contender's target, and scores the processor time of each program.
func (c *contender) scoringCPU(ctx context.Context, request json.RawMessage) (json.RawMessage, error) {
	answer, err := c.target(ctx, request)
	if err != nil {
		return nil, err
	}
	var result struct{ Usage schema.Usage }
	err = json.Unmarshal(answer, &result)
	c.scores = append(c.scores, result.Usage.CPUMS)
	return answer, err
}
