package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

// bench holds what measures share. Fleets and baselines start on first use.
type bench struct {
	options
	launcher *launch.Launcher
	table    table
	// corpora holds the cases of each path that a flag named.
	corpora map[string][]workload.Case

	devs                map[devKey]*fleet
	fleets              []*fleet
	hostRoot, imageRoot *root
	problems            []error
	// busy counts the times that the machine did not come to rest, of rests.
	busy, rests int
}

func newBench(o options) (b *bench, err error) {
	b = &bench{options: o, table: table{shortened: o.scale < 1}, corpora: map[string][]workload.Case{}, devs: map[devKey]*fleet{}}
	for _, path := range []string{o.humanEvalPath, o.ds1000Path} {
		if path == "" {
			continue
		}
		if b.corpora[path], err = workload.ReadCorpus(path); err != nil {
			return nil, err
		}
	}
	b.launcher, err = launch.New("sandfleet-bench", o.programs)
	return b, err
}

func (b *bench) close(keepLogs bool) error {
	for _, f := range b.fleets {
		f.release()
	}
	return errors.Join(append(b.problems, b.launcher.Close(keepLogs))...)
}

func (b *bench) count(n int) int { return int(math.Ceil(float64(n) * b.scale)) }

func (b *bench) length(d time.Duration) time.Duration { return time.Duration(float64(d) * b.scale) }

// tiersOf returns those of the tiers that were asked for, and notes in the
// table when that leaves a measure with none.
func (b *bench) tiersOf(measure string, tiers ...schema.Tier) []schema.Tier {
	asked := slices.DeleteFunc(slices.Clone(tiers), func(t schema.Tier) bool { return !slices.Contains(b.tiers, t) })
	if len(asked) == 0 {
		b.table.skipped(measure, fmt.Sprintf("--tiers has none of %v", tiers))
	}
	return asked
}

// conditions describes what the figures depend on.
func (b *bench) conditions() string {
	processor := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
			processor += " " + cpus[0].ModelName
		}
	}
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	text := fmt.Sprintf("%d cores, %s, Linux %s. Through HTTP, with fsync on.", runtime.NumCPU(), processor, strings.TrimSpace(string(kernel)))
	if slices.Contains(b.tiers, schema.TierMicroVM) {
		text += " MicroVMs run on " + b.vmm + "."
	}
	if b.busy > b.rests/10 {
		text += fmt.Sprintf("\nThe machine was still busy in %d of %d pauses, so these figures are not to be trusted.", b.busy, b.rests)
	}
	return text
}

// rest waits until nothing else runs on the machine. A fleet tears down and
// refills after it has answered, which must not slow the next contender.
func (b *bench) rest() {
	const calmLooks = 4
	b.rests++
	deadline := time.Now().Add(b.length(2 * time.Second))
	for calm := 0; calm < calmLooks; calm++ {
		if time.Now().After(deadline) {
			b.busy++
			return
		}
		time.Sleep(time.Millisecond)
		// The fourth field counts runnable threads, this one among them.
		if load, err := os.ReadFile("/proc/loadavg"); err == nil && !strings.Contains(string(load), " 1/") {
			calm = -1
		}
	}
}

// load runs jobs that must all be answered correctly. It returns their
// latencies in milliseconds, and the time that they took together.
func load(ctx context.Context, target drive.Target, cases []workload.Case, shape drive.Shape) ([]float64, time.Duration, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var latencies []float64
	took := drive.Run(ctx, target, workload.NewSource(cases, nil, 1), shape, func(s drive.Sample) {
		if s.Kind != workload.Correct {
			fail(fmt.Errorf("%s was %s: %s", s.Name, s.Kind, s.Problem))
		}
		latencies = append(latencies, s.Latency().Seconds()*1000)
	})
	return latencies, took, context.Cause(ctx)
}

// percentile uses the nearest rank.
func percentile(values []float64, p float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p/100*float64(len(values))))-1]
}

func median(values []float64) float64 { return percentile(values, 50) }

func builtin(mix ...string) []workload.Case {
	cases, err := workload.Builtin(mix...)
	if err != nil {
		panic(err)
	}
	return cases
}

// printing returns the case of a program that succeeds with that output.
func printing(name string, request schema.Request, stdout string) []workload.Case {
	return []workload.Case{workload.NewCase(name, request, map[string]any{"status": schema.StatusOK, "stdout": stdout})}
}
