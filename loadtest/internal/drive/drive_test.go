package drive

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
)

const right = `{"status": "ok", "stdout": "42\n"}`

func samplesOf(ctx context.Context, t *testing.T, shape Shape, target Target) []Sample {
	t.Helper()
	cases, err := workload.Builtin("trivial")
	if err != nil {
		t.Fatal(err)
	}
	var samples []Sample
	Run(ctx, target, workload.NewSource(cases, nil, 1), shape, func(s Sample) { samples = append(samples, s) })
	return samples
}

func TestArrivals(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		shape Shape
		want  []time.Duration
	}{
		"even":      {Shape{Rate: 4}, []time.Duration{0, 250 * ms, 500 * ms}},
		"ramp":      {Shape{Rate: 2, Ramp: 4 * time.Second}, []time.Duration{0, 2000 * ms, 2828 * ms, 3464 * ms, 4000 * ms, 4500 * ms}},
		"burst":     {Shape{Burst: 2, BurstEvery: time.Second}, []time.Duration{0, 0, 1000 * ms, 1000 * ms}},
		"both":      {Shape{Rate: 2, Burst: 1, BurstEvery: 700 * ms}, []time.Duration{0, 0, 500 * ms, 700 * ms, 1000 * ms}},
		"very rare": {Shape{Rate: 1e-300}, []time.Duration{0, never}},
	} {
		next, got := c.shape.arrivals(), []time.Duration{}
		for range c.want {
			got = append(got, next().Round(ms))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestPoissonArrivalsKeepTheRateAndVary(t *testing.T) {
	next, last, long := Shape{Rate: 100, Poisson: true}.arrivals(), time.Duration(0), 0
	for range 10_000 {
		at := next()
		if at-last > 10*time.Millisecond {
			long++
		}
		last = at
	}
	// One gap in e is longer than the mean.
	if last < 95*time.Second || last > 105*time.Second || long < 3400 || long > 4000 {
		t.Errorf("the last came at %v, and %d gaps were long", last, long)
	}
}

func TestClosedLoopKeepsItsCallersBusy(t *testing.T) {
	var busy, calls atomic.Int32
	allBusy := make(chan struct{})
	samples := samplesOf(t.Context(), t, Shape{Concurrency: 5, Jobs: 40}, func(context.Context, json.RawMessage) (json.RawMessage, error) {
		defer busy.Add(-1)
		if n := busy.Add(1); n > 5 {
			t.Errorf("%d jobs at once", n)
		}
		if calls.Add(1) == 5 {
			close(allBusy)
		}
		<-allBusy
		return []byte(right), nil
	})
	if len(samples) != 40 {
		t.Errorf("%d samples", len(samples))
	}
}

func TestRunEndsBeforeItsRampDoes(t *testing.T) {
	samples := samplesOf(t.Context(), t, Shape{Concurrency: 2, Ramp: time.Hour, Jobs: 3}, func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return []byte(right), nil
	})
	if len(samples) != 3 {
		t.Errorf("%d samples", len(samples))
	}
}

func TestOpenLoopChargesAStallToTheJobsBehindIt(t *testing.T) {
	var calls atomic.Int32
	samples := samplesOf(t.Context(), t, Shape{Concurrency: 1, Rate: 1000, Duration: 10 * time.Millisecond}, func(context.Context, json.RawMessage) (json.RawMessage, error) {
		if calls.Add(1) == 1 {
			time.Sleep(100 * time.Millisecond)
		}
		return []byte(right), nil
	})
	if len(samples) != 10 {
		t.Fatalf("%d samples", len(samples))
	}
	for _, s := range samples {
		if s.Latency() < 90*time.Millisecond {
			t.Errorf("the job due at %v shows %v", s.Due, s.Latency())
		}
	}
}

func TestSilenceIsALossButAnInterruptionIsNot(t *testing.T) {
	silent := func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	samples := samplesOf(t.Context(), t, Shape{Concurrency: 1, Jobs: 1, Timeout: time.Millisecond}, silent)
	if len(samples) != 1 || samples[0].Kind != workload.Lost {
		t.Errorf("after a timeout: %+v", samples)
	}
	for _, shape := range []Shape{{Concurrency: 2}, {Concurrency: 2, Rate: 1000}} {
		ctx, interrupt := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if samples := samplesOf(ctx, t, shape, silent); len(samples) != 0 {
			t.Errorf("after an interruption: %+v", samples)
		}
		interrupt()
	}
}
