// Command bench measures a fleet against running the same programs without
// one, and holds each ratio to its target. Run it with `make bench`.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

type measure struct {
	name, about string
	run         func(*bench, context.Context) error
	// byName keeps a measure out of a run that names none.
	byName bool
}

var measures = []measure{
	{name: "print", run: (*bench).print, about: "latency of a trivial program"},
	{name: "pandas", run: (*bench).pandas, about: "latency of a small pandas program"},
	{name: "output", run: (*bench).output, about: "processor time of a program that prints 400,000 lines"},
	{name: "cell", run: (*bench).cell, about: "round trip of an empty cell in a session"},
	{name: "cases", run: (*bench).cases, about: "one job of 100 cases against 100 starts"},
	{name: "compiled", run: (*bench).compiled, about: "C++, Java, Go and Rust against their plain toolchains, and 100 cases against exec"},
	{name: "release", run: (*bench).againstEarlier, about: "latency and throughput of a plain job against --earlier"},
	{name: "session", run: (*bench).sessionReady, about: "time until a new session is ready, against --earlier"},
	{name: "resume", run: (*bench).resume, about: "resuming a session with pandas and 50 MiB, against rebuilding it"},
	{name: "fork", run: (*bench).fork, about: "each of 16 forks of that session, against rebuilding it"},
	{name: "snapshot", run: (*bench).secondSnapshot, about: "a second snapshot after changing 1 MiB of 1 GiB, against the first"},
	{name: "saving", run: (*bench).saving, about: "a worker's memory while it saves 2 GiB, against 256 MiB"},
	{name: "humaneval", run: (*bench).humanEval, about: "throughput of plain Python programs"},
	{name: "batch", run: (*bench).batch, about: "the same through /v1/batches"},
	{name: "ds1000", run: (*bench).ds1000, about: "throughput of data programs"},
	{name: "ctr", run: (*bench).ctr, about: "throughput of the container tier against ctr run"},
	{name: "tail", run: (*bench).tail, about: "p99 against the median at half of peak throughput"},
	{name: "queue", run: (*bench).queue, about: "jobs a second through the queue alone, against the first release"},
	{name: "burst", run: (*bench).burst, about: "failures among 2,000 jobs sent 128 at a time"},
	{name: "idle", run: (*bench).idle, about: "memory of one more idle warm sandbox"},
	{name: "workers", run: (*bench).workers, about: "throughput of 8 workers against 1, with sleeping jobs"},
	{name: "memory", run: (*bench).memory, about: "growth of a dispatcher and a worker over 50,000 jobs"},
	{name: "backlog", run: (*bench).backlog, about: "cost of 10,000 jobs from a backlog of 100,000 and of 10,000"},
	{name: "images", run: (*bench).images, about: "2,000 images on one base, and a first job on a new one against ctr", byName: true},
	{name: "backlog-full", run: (*bench).fullBacklog, about: "the same, draining all 100,000", byName: true},
}

type options struct {
	programs           launch.Programs
	tiers              []schema.Tier
	python, image, vmm string
	humanEvalPath      string
	ds1000Path         string
	earlier            build
	concurrency        int
	scale              float64
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) (err error) {
	o, chosen, err := parse(args)
	if err != nil {
		return err
	}
	b, err := newBench(o)
	if err != nil {
		return err
	}
	var failures []error
	for _, m := range chosen {
		started := time.Now()
		fmt.Fprintf(os.Stderr, "%s: %s\n", m.name, m.about)
		if err := m.run(b, ctx); err != nil {
			b.table.failed(m.name)
			failures = append(failures, fmt.Errorf("%s: %w", m.name, err))
		}
		fmt.Fprintf(os.Stderr, "%s: took %v\n", m.name, time.Since(started).Round(time.Second))
		if ctx.Err() != nil {
			break
		}
	}
	fmt.Printf("\n%s\n\n%s", b.conditions(), b.table.String())
	keepLogs := len(failures) > 0 && ctx.Err() == nil
	if keepLogs {
		failures = append(failures, fmt.Errorf("logs are in %s", b.launcher.Path("logs")))
	}
	return errors.Join(append(failures, b.table.missed(), b.close(keepLogs))...)
}

func parse(args []string) (o options, chosen []measure, err error) {
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	tiers := flags.StringSlice("tiers", []string{"process", "container"}, "tiers to measure")
	flags.StringVar(&o.humanEvalPath, "humaneval", "", "`corpus` for the humaneval measure (default built-in programs, with no target)")
	flags.StringVar(&o.ds1000Path, "ds1000", "", "`corpus` for the ds1000 measure (default built-in programs, with no target)")
	flags.IntVar(&o.concurrency, "concurrency", runtime.NumCPU(), "jobs at a time on both sides of a throughput")
	flags.Float64Var(&o.scale, "scale", 1, "multiply the length of every measure; below 1, no target is judged")
	flags.StringVar(&o.python, "python", "/usr/bin/python3", "interpreter of the process tier and its baselines")
	flags.StringVar(&o.image, "image", "data", "image of the other tiers and their baselines")
	flags.StringVar(&o.vmm, "vmm", "firecracker", "monitor of the microvm tier")
	flags.StringVar(&o.earlier.path, "earlier", "", "`path` of an earlier release's binary, for the release and session measures")
	flags.StringVar(&o.earlier.imageStore, "earlier-image-store", "", "`folder` of that release's images (default the same store)")
	o.programs.Flags(flags)
	flags.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: make bench ARGS='[FLAGS] [MEASURE...]'\n\nMeasures:")
		for _, m := range measures {
			fmt.Fprintf(os.Stderr, "  %-13s %s\n", m.name, m.about)
		}
		fmt.Fprint(os.Stderr, "\nFlags:\n", flags.FlagUsages())
	}
	if err := flags.Parse(args); err != nil {
		return o, nil, err
	}
	if o.concurrency < 1 || !(o.scale > 0) {
		return o, nil, errors.New("--concurrency and --scale must be above 0")
	}
	if o.tiers, err = workload.Mix(*tiers, schema.Tiers()); err != nil {
		return o, nil, fmt.Errorf("--tiers: %w", err)
	}
	o.tiers = slices.DeleteFunc(schema.Tiers(), func(t schema.Tier) bool { return !slices.Contains(o.tiers, t) })
	if len(o.tiers) == 0 {
		return o, nil, errors.New("--tiers: name at least one")
	}
	chosen, err = choose(flags.Args())
	return o, chosen, err
}

func choose(names []string) ([]measure, error) {
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(measures), func(m measure) bool { return m.byName }), nil
	}
	var known []string
	for _, m := range measures {
		known = append(known, m.name)
	}
	var chosen []measure
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("no measure is named %q; choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, measures[i])
	}
	return chosen, nil
}
