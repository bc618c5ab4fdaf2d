package loadtest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/report"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	defaultCallers    = 4
	defaultInFlight   = 1024
	defaultDuration   = 10 * time.Second
	defaultBurstEvery = 5 * time.Second
)

// plan is a set of Options that has been checked and completed.
type plan struct {
	source      *workload.Source
	shape       drive.Shape
	limits      report.Limits
	description string
}

func (o Options) plan() (plan, error) {
	if err := o.checkNumbers(); err != nil {
		return plan{}, err
	}
	if len(o.Corpora) == 0 && len(o.Workloads) == 0 {
		o.Workloads = []string{"trivial"}
	}
	limits, err := o.limits()
	if err != nil {
		return plan{}, err
	}
	tiers, err := workload.Mix(o.Tiers, schema.Tiers())
	if err != nil {
		return plan{}, fmt.Errorf("--tier: %w", err)
	}
	cases, err := o.cases()
	if err != nil {
		return plan{}, err
	}
	source := workload.NewSource(cases, tiers, cmp.Or(o.Slow, 1))
	shape := o.shape(source.Pass())
	return plan{source, shape, limits, o.describe(shape)}, nil
}

func (o Options) checkNumbers() error {
	for flag, value := range map[string]float64{
		"every": float64(o.Every), "slow": o.Slow, "concurrency": float64(o.Concurrency), "rate": o.Rate,
		"ramp": o.Ramp.Seconds(), "burst": float64(o.Burst), "burst-every": o.BurstEvery.Seconds(), "jobs": float64(o.Jobs),
		"duration": o.Duration.Seconds(), "timeout": o.Timeout.Seconds(), "min-throughput": o.MinThroughput,
	} {
		if !(value >= 0) || math.IsInf(value, 0) {
			return fmt.Errorf("--%s must be a finite number above 0", flag)
		}
	}
	switch {
	case o.Poisson && o.Rate == 0:
		return errors.New("--poisson spaces the jobs of a --rate; give one")
	case o.BurstEvery > 0 && o.Burst == 0:
		return errors.New("--burst-every needs --burst, the number of jobs in each")
	case o.Ramp > 0 && o.Burst > 0 && o.Rate == 0:
		return errors.New("--ramp does not apply to bursts; add a --rate for it to raise")
	case o.Every > 1 && len(o.Corpora) == 0:
		return errors.New("--every picks cases from a --corpus; give one")
	}
	return nil
}

func (o Options) cases() ([]workload.Case, error) {
	cases, err := workload.Builtin(o.Workloads...)
	if err != nil {
		return nil, fmt.Errorf("--workload: %w", err)
	}
	for _, path := range o.Corpora {
		corpus, err := workload.ReadCorpus(path)
		if err != nil {
			return nil, err
		}
		cases = append(cases, workload.Every(corpus, 0, max(o.Every, 1))...)
	}
	return cases, nil
}

func (o Options) shape(pass int) drive.Shape {
	s := drive.Shape{
		Concurrency: cmp.Or(o.Concurrency, defaultCallers),
		Rate:        o.Rate, Poisson: o.Poisson, Ramp: o.Ramp,
		Burst: o.Burst, BurstEvery: cmp.Or(o.BurstEvery, defaultBurstEvery),
		Jobs: o.Jobs, Duration: o.Duration, Timeout: o.Timeout,
	}
	if s.Open() {
		s.Concurrency = cmp.Or(o.Concurrency, max(defaultInFlight, o.Burst))
	}
	switch {
	case s.Jobs > 0 || s.Duration > 0:
	case len(o.Corpora) > 0:
		s.Jobs = pass
	default:
		s.Duration = s.Ramp + defaultDuration
	}
	return s
}

func (o Options) limits() (report.Limits, error) {
	l := report.Limits{Throughput: o.MinThroughput}
	var problems []error
	allowance := func(flag, text string) report.Allowance {
		a, err := report.ParseAllowance(text)
		if err != nil {
			problems = append(problems, fmt.Errorf("--%s: %w", flag, err))
		}
		return a
	}
	l.Wrong, l.Lost, l.Refused = allowance("max-wrong", o.MaxWrong), allowance("max-lost", o.MaxLost), allowance("max-refused", o.MaxRefused)
	for _, text := range o.MaxLatency {
		limit, err := report.ParseLatencyLimit(text)
		if err != nil {
			problems = append(problems, fmt.Errorf("--max-latency: %w", err))
		}
		l.Latency = append(l.Latency, limit)
	}
	return l, errors.Join(problems...)
}

func (o Options) describe(s drive.Shape) string {
	what := append([]string{}, o.Workloads...)
	for _, path := range o.Corpora {
		what = append(what, filepath.Base(path))
	}
	parts := []string{strings.Join(what, ", ")}
	if len(o.Tiers) > 0 {
		parts[0] += " on " + strings.Join(o.Tiers, ", ")
	}
	add := func(applies bool, format string, args ...any) {
		if applies {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(!s.Open(), "%d at a time", s.Concurrency)
	add(s.Rate > 0 && !s.Poisson, "%g a second", s.Rate)
	add(s.Poisson, "%g a second at random", s.Rate)
	add(s.Ramp > 0, "ramp of %v", s.Ramp)
	add(s.Burst > 0, "burst of %d every %v", s.Burst, s.BurstEvery)
	return strings.Join(parts, "; ")
}
