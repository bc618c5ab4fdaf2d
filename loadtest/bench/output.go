package main

import (
	"cmp"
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
		cpu := map[*contender][]float64{}
		err = b.interleave(b.count(rounds), all, func(c *contender, _ int) error {
			latency, _, err := load(ctx, func(ctx context.Context, request json.RawMessage) (json.RawMessage, error) {
				answer, err := c.target(ctx, request)
				var result struct{ Usage schema.Usage }
				err = cmp.Or(err, json.Unmarshal(answer, &result))
				cpu[c] = append(cpu[c], result.Usage.CPUMS)
				return answer, err
			}, c.cases, drive.Shape{Concurrency: 1, Jobs: 1})
			c.scores = append(c.scores, latency...)
			return err
		})
		if err != nil {
			return err
		}
		// bubblewrap does not pass on its program's processor time.
		b.compareAll(fmt.Sprintf("%s, 400,000 lines, CPU, median", tier), "ms", all[:2], func(c *contender) float64 { return median(cpu[c]) }, targets[tier])
		b.compareAll(fmt.Sprintf("%s, 400,000 lines, latency, median", tier), "ms", all, (*contender).median, nil)
	}
	return nil
}
