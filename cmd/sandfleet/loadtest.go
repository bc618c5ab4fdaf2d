package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/loadtest"
)

func loadtestCommand() *cobra.Command {
	var o loadtest.Options
	command := &cobra.Command{
		Use:   "loadtest [CORPUS...]",
		Short: "Put a fleet under load and check every answer",
		Long: `Put the fleet at SANDFLEET_URL under load and check every answer.

A corpus runs once through, and a built-in workload for 10 seconds, unless
--jobs or --duration is given. The exit code is 1 if a threshold is missed; by
default, that is any wrong, lost or refused job.`,
		Example: `  sandfleet loadtest --concurrency 8 --workload trivial=9,pandas
  sandfleet loadtest --rate 100 --duration 1m --max-latency p99=50ms --html report.html
  sandfleet loadtest --corpus cases.jsonl --tier microvm`,
		RunE: func(cmd *cobra.Command, corpora []string) error {
			if err := refuseZero(cmd, "concurrency", "rate", "jobs", "duration", "every", "slow", "burst-every", "timeout"); err != nil {
				return err
			}
			o.URL = cmp.Or(o.URL, os.Getenv("SANDFLEET_URL"), "http://127.0.0.1:8642")
			o.Corpora = append(o.Corpora, corpora...)
			err := loadtest.Run(cmd.Context(), o, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if errors.Is(err, context.Canceled) {
				return exitCode(130)
			}
			return err
		},
	}
	f := command.Flags()
	f.SortFlags = false
	f.StringVar(&o.URL, "url", "", "the fleet, as http(s):// or nats:// (default $SANDFLEET_URL)")
	f.StringArrayVar(&o.Corpora, "corpus", nil, "`file` of cases, in JSON lines or TOML; may be repeated")
	f.StringSliceVar(&o.Workloads, "workload", nil, "`mix` of trivial, cpu, pandas, plot and large-output, such as trivial=9,plot (default trivial)")
	f.StringSliceVar(&o.Tiers, "tier", nil, "tier, or a `mix` such as process=3,microvm (default the fleet's choice)")
	f.IntVar(&o.Every, "every", 0, "run only every `N`th case of a corpus")
	f.Float64Var(&o.Slow, "slow", 0, "stretch time limits by this `factor`, for an emulated processor")
	f.IntVar(&o.Concurrency, "concurrency", 0, "jobs at a time (default 4); with --rate or --burst, the most under way (default 1024)")
	f.Float64Var(&o.Rate, "rate", 0, "send this many jobs a second, however the fleet is doing")
	f.BoolVar(&o.Poisson, "poisson", false, "space the jobs of --rate at random")
	f.DurationVar(&o.Ramp, "ramp", 0, "rise to --concurrency or --rate over this time")
	f.IntVar(&o.Burst, "burst", 0, "send this many jobs at once, on top of any --rate")
	f.DurationVar(&o.BurstEvery, "burst-every", 0, "time between bursts (default 5s)")
	f.IntVar(&o.Jobs, "jobs", 0, "stop after this many jobs")
	f.DurationVar(&o.Duration, "duration", 0, "stop sending after this time")
	f.DurationVar(&o.Timeout, "timeout", 0, "count a job as lost after this time (default its own limits and a minute)")
	f.StringVar(&o.MaxWrong, "max-wrong", "0", "wrong jobs allowed, as a `count` or a share such as 0.5%")
	f.StringVar(&o.MaxLost, "max-lost", "0", "lost jobs allowed, as a `count` or a share")
	f.StringVar(&o.MaxRefused, "max-refused", "0", "refused jobs allowed, as a `count` or a share")
	f.StringSliceVar(&o.MaxLatency, "max-latency", nil, "`limits` for each tier, such as p50=10ms,p99.9=1s")
	f.Float64Var(&o.MinThroughput, "min-throughput", 0, "least number of correct answers a second")
	f.BoolVar(&o.JSON, "json", false, "print the report as JSON")
	f.StringVar(&o.HTML, "html", "", "also write the report, with plots, to this `file`")
	return command
}

// refuseZero keeps a typed 0 from silently meaning a flag's default.
func refuseZero(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == flag.DefValue {
			return fmt.Errorf("--%s must be above 0; leave it out for the default", name)
		}
	}
	return nil
}
