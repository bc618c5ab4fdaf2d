package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
)

// firstRelease is the commit that the queue is held against. Its BenchmarkQueue has the same load as today's.
const firstRelease = "90b6d29"

var queueFigures = regexp.MustCompile(`([\d.]+) cpu-µs/job.*\s([\d.]+) jobs/s`)

// queue runs both commits' BenchmarkQueue in turns: HTTP, the dispatcher, NATS with fsync and
// the worker's loop in one process, as under `sandfleet dev`, with a stub for the sandboxes.
func (b *bench) queue(ctx context.Context) error {
	top, err := exec.CommandContext(ctx, "git", "rev-parse", "--show-toplevel").Output()
	if err != nil || exec.CommandContext(ctx, "git", "cat-file", "-e", firstRelease+"^{commit}").Run() != nil {
		b.table.skipped("queue", "needs a git clone that has commit "+firstRelease)
		return nil //nolint:nilerr // The table gives the reason.
	}
	sources := map[string]string{sandfleet: strings.TrimSpace(string(top)), firstRelease: b.launcher.Path(firstRelease)}
	if err := exportCommit(ctx, sources[sandfleet], firstRelease, sources[firstRelease]); err != nil {
		return err
	}
	binaries := map[string]string{sandfleet: b.launcher.Path("queue-now.test"), firstRelease: b.launcher.Path("queue-before.test")}
	for name, source := range sources {
		if err := buildWorkerTests(ctx, source, binaries[name]); err != nil {
			return err
		}
	}
	for _, shape := range []struct {
		name          string
		callers, jobs int
		want          target
	}{{"32 callers", 32, 5000, atLeast(3)}, {"1 caller", 1, 800, target{}}} {
		rates := []*contender{{name: sandfleet}, {name: firstRelease}}
		costs := map[string][]float64{}
		err := b.interleave(b.count(7), rates, func(c *contender, _ int) error {
			rate, cost, err := b.timeQueue(ctx, binaries[c.name], shape.callers, b.count(shape.jobs))
			c.scores, costs[c.name] = append(c.scores, rate), append(costs[c.name], cost)
			return err
		})
		if err != nil {
			return err
		}
		what := "the queue alone, " + shape.name
		b.table.compare(what, "jobs/s", median(rates[0].scores), firstRelease, median(rates[1].scores), shape.want)
		b.table.compare(what+", CPU for each job", "µs", median(costs[sandfleet]), firstRelease, median(costs[firstRelease]), target{})
	}
	return nil
}

func exportCommit(ctx context.Context, clone, commit, folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if err := launch.Run(exec.CommandContext(ctx, "git", "-C", clone, "archive", "--output", folder+".tar", commit)); err != nil {
		return err
	}
	return launch.Run(exec.CommandContext(ctx, "tar", "-xf", folder+".tar", "-C", folder))
}

// buildWorkerTests uses the profile that the source's own binary is built with, if it has one.
func buildWorkerTests(ctx context.Context, source, binary string) error {
	profile := filepath.Join(source, "cmd", "sandfleet", "default.pgo")
	if _, err := os.Stat(profile); err != nil {
		profile = "off"
	}
	build := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-trimpath", "-pgo", profile, "-o", binary, "./worker")
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	return launch.Run(build)
}

// timeQueue returns jobs a second, and microseconds of CPU for each.
func (b *bench) timeQueue(ctx context.Context, binary string, callers, jobs int) (rate, cost float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	run := exec.CommandContext(ctx, binary, "-test.run", "^$",
		"-test.bench", fmt.Sprintf("^BenchmarkQueue$/^callers=%d$/^keyed=false$", callers), "-test.benchtime", fmt.Sprint(jobs, "x"))
	run.Env = append(os.Environ(), "TMPDIR="+b.launcher.Path())
	output, err := run.CombinedOutput()
	figures := queueFigures.FindSubmatch(output)
	if err != nil || figures == nil {
		return 0, 0, errors.Join(err, fmt.Errorf("%s printed: %.2000s", filepath.Base(binary), output))
	}
	cost, badCost := strconv.ParseFloat(string(figures[1]), 64)
	rate, badRate := strconv.ParseFloat(string(figures[2]), 64)
	return rate, cost, errors.Join(badCost, badRate)
}
