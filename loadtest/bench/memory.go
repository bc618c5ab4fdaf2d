package main

import (
	"context"
	"fmt"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/schema"
)

// idle weighs a worker with few warm sandboxes and one with many.
func (b *bench) idle(ctx context.Context) error {
	targets := map[schema.Tier]target{schema.TierProcess: atMost(3), schema.TierMicroVM: atMost(30)}
	manySlots := map[schema.Tier]int{schema.TierProcess: 18, schema.TierMicroVM: 6}
	for _, tier := range b.tiersOf("idle", schema.TierProcess, schema.TierMicroVM) {
		few, fewMiB, err := b.weighWorker(ctx, tier, 2)
		if err != nil {
			return err
		}
		many, manyMiB, err := b.weighWorker(ctx, tier, manySlots[tier])
		if err != nil {
			return err
		}
		if many <= few {
			return fmt.Errorf("the pool did not grow with the slots: %d warm sandboxes, then %d", few, many)
		}
		what := fmt.Sprintf("%s, PSS of one more idle sandbox (%d to %d)", tier, few, many)
		b.table.state(what, "MiB", (manyMiB-fewMiB)/float64(many-few), targets[tier])
	}
	return nil
}

// weighWorker fills every slot with each kind of job, since pools follow
// demand. It returns the warm sandboxes, and the memory of the worker with them.
func (b *bench) weighWorker(ctx context.Context, tier schema.Tier, slots int) (warm int, mib float64, err error) {
	f, err := b.split(ctx, tier, 1, slots)
	if err != nil {
		return 0, 0, err
	}
	defer f.release()
	for _, modules := range []string{"time", "time, pandas"} {
		cases := printing("sleep", schema.Request{Code: "import " + modules + "; time.sleep(0.3)"}, "")
		if _, _, err := load(ctx, f.RunJSON, cases, drive.Shape{Concurrency: slots, Jobs: 2 * slots}); err != nil {
			return 0, 0, err
		}
	}
	// A worker reports its pools only now and then.
	const steady = 3 * time.Second
	changed := time.Now()
	err = launch.Await(ctx, "the pool to fill", 5*time.Minute, func(ctx context.Context) error {
		status, err := f.Fleet(ctx)
		if err != nil {
			return err
		}
		now := 0
		for _, t := range status.Tiers {
			now += t.Warm
		}
		if now != warm {
			warm, changed = now, time.Now()
		}
		if time.Since(changed) < steady {
			return fmt.Errorf("%d warm sandboxes, and changing", warm)
		}
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	mib, err = f.workers[0].MemoryMiB()
	return warm, mib, err
}

// memory compares the last fifth of a long run with its second fifth. The
// first goes to filling heaps and caches, and a median hides the collector's saw.
func (b *bench) memory(ctx context.Context) error {
	const stages, fifth = 25, 5
	f, err := b.split(ctx, b.lightest(), 1, 2*b.concurrency)
	if err != nil {
		return err
	}
	defer f.release()
	shape := drive.Shape{Concurrency: 8 * b.concurrency, Jobs: b.count(50_000 / stages)}
	watched := []struct {
		name    string
		process *launch.Process
		mib     []float64
	}{{name: "dispatcher", process: f.dispatcher()}, {name: "worker", process: f.workers[0]}}
	for range stages {
		if _, _, err := load(ctx, f.RunJSON, builtin("trivial"), shape); err != nil {
			return err
		}
		b.rest()
		for i, w := range watched {
			mib, err := w.process.MemoryMiB()
			if err != nil {
				return err
			}
			watched[i].mib = append(w.mib, mib)
		}
	}
	for _, w := range watched {
		what := fmt.Sprintf("%s PSS, last fifth of %d jobs", w.name, stages*shape.Jobs)
		b.table.compare(what, "MiB", median(w.mib[stages-fifth:]), "second fifth", median(w.mib[fifth:2*fifth]), atMost(1.1))
	}
	return nil
}
