package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

// batch is humanEval with each round in one call. A batch leaves no core idle
// between jobs, so the baselines get twice the concurrency, which does as much for them.
func (b *bench) batch(ctx context.Context) error {
	name, cases, want := b.corpus(b.humanEvalPath, atLeast(2.5), "trivial=190", "cpu=10")
	r := race{
		name: name + " in one batch", rounds: slices.Repeat([][]workload.Case{cases}, 4),
		warmUp: []string{"trivial"}, concurrency: 2 * b.concurrency,
	}
	for _, tier := range b.tiersOf("batch", schema.TierProcess, schema.TierMicroVM) {
		all, err := b.contenders(ctx, tier, standardLibrary, nil, rivals[tier]...)
		if err != nil {
			return err
		}
		f, err := b.dev(ctx, tier)
		if err != nil {
			return err
		}
		all[0].round = f.runBatch
		if err := b.timeRace(ctx, tier, all, r, want[tier]); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) runBatch(ctx context.Context, cases []workload.Case, shape drive.Shape) error {
	source, jobs := workload.NewSource(cases, nil, 1), make([]workload.Job, shape.Jobs)
	batch := schema.Batch{Executions: make([]schema.Request, len(jobs))}
	for i := range jobs {
		jobs[i] = source.Next()
		if err := json.Unmarshal(jobs[i].Body, &batch.Executions[i]); err != nil {
			return err
		}
	}
	sent := time.Now()
	results, err := f.RunBatch(ctx, batch)
	for i, result := range results {
		answer := workload.Answer{Sent: sent, Received: time.Now()}
		if answer.Body, answer.Err = json.Marshal(result.Result); result.Error != nil {
			answer.Err = result.Error
		}
		if v := jobs[i].Judge(answer); v.Kind != workload.Correct {
			return fmt.Errorf("%s was %s: %s", jobs[i].Name, v.Kind, v.Problem)
		}
	}
	return err
}
