package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
)

const (
	maxFailures = 100
	// noTier stands for the tier of a job that named none and never ran.
	noTier = "unassigned"
)

// Recorder sums up samples in memory that does not grow with their number. It
// is safe for concurrent use.
type Recorder struct {
	mu       sync.Mutex
	all      *tally
	tiers    map[string]*tally
	timeline timeline
	failures []Failure
}

// NewRecorder returns a Recorder with no samples.
func NewRecorder() *Recorder {
	return &Recorder{all: newTally(), tiers: map[string]*tally{}, timeline: timeline{width: firstWidth}}
}

// Record adds one sample.
func (r *Recorder) Record(s drive.Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tier := cmp.Or(string(s.Tier), noTier)
	if r.tiers[tier] == nil {
		r.tiers[tier] = newTally()
	}
	r.all.add(s)
	r.tiers[tier].add(s)
	r.timeline.add(s)
	if s.Kind == workload.Correct {
		return
	}
	known := slices.IndexFunc(r.failures, func(f Failure) bool { return f.Name == s.Name && f.Tier == tier && f.Kind == s.Kind })
	if known >= 0 {
		r.failures[known].Count++
	} else if len(r.failures) < maxFailures {
		r.failures = append(r.failures, Failure{Name: s.Name, Tier: tier, Kind: s.Kind, Count: 1, Problem: s.Problem})
	}
}

// Summary describes all jobs so far.
func (r *Recorder) Summary(elapsed time.Duration) Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.all.summary(elapsed)
}

// Report describes a run that took this long, and holds it to the limits.
func (r *Recorder) Report(elapsed time.Duration, limits Limits) Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := Report{
		Version:  formatVersion,
		Seconds:  elapsed.Seconds(),
		Summary:  r.all.summary(elapsed),
		Tiers:    []TierSummary{},
		Failures: append([]Failure{}, r.failures...),
		Timeline: r.timeline.moments(elapsed, r.all.counts.Jobs),
	}
	for _, tier := range slices.Sorted(maps.Keys(r.tiers)) {
		report.Tiers = append(report.Tiers, TierSummary{tier, r.tiers[tier].summary(elapsed)})
	}
	report.Thresholds = limits.check(report)
	report.Passed = !slices.ContainsFunc(report.Thresholds, func(t Threshold) bool { return !t.Held })
	return report
}

type tally struct {
	counts                     Counts
	latency, queue, start, run histogram
}

func newTally() *tally {
	return &tally{latency: newHistogram(3), queue: newHistogram(3), start: newHistogram(3), run: newHistogram(3)}
}

func (t *tally) add(s drive.Sample) {
	t.counts.add(s.Kind)
	if s.Timing != nil {
		t.latency.add(milliseconds(s.Latency()))
		t.queue.add(s.Timing.QueueMS)
		t.start.add(s.Timing.StartMS)
		t.run.add(s.Timing.RunMS)
	}
}

func (t *tally) summary(elapsed time.Duration) Summary {
	return Summary{
		Counts:     t.counts,
		Throughput: float64(t.counts.Correct) / max(elapsed, time.Microsecond).Seconds(),
		Latency:    t.latency.percentiles(),
		Queue:      t.queue.percentiles(),
		Start:      t.start.percentiles(),
		Run:        t.run.percentiles(),
		curve:      t.latency.curve(),
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// histogram takes and gives milliseconds, and keeps microseconds up to a day.
type histogram struct{ *hdr.Histogram }

func newHistogram(digits int) histogram {
	return histogram{hdr.New(1, (24 * time.Hour).Microseconds(), digits)}
}

func (h histogram) add(ms float64) {
	_ = h.RecordValue(min(max(int64(ms*1000), 0), h.HighestTrackableValue())) // In range, so it cannot fail.
}

func (h histogram) at(percentile float64) float64 {
	return float64(h.ValueAtPercentile(percentile)) / 1000
}

func (h histogram) percentiles() Percentiles {
	if h.TotalCount() == 0 {
		return Percentiles{}
	}
	return Percentiles{h.at(50), h.at(90), h.at(95), h.at(99), h.at(99.9), h.at(100)}
}

// curve gives latency by the number of nines in the percentile, from 0 to 3.
func (h histogram) curve() []point {
	var points []point
	for step := 1; step <= 60 && h.TotalCount() > 0; step++ {
		nines := float64(step) / 20
		points = append(points, point{nines, h.at(100 - 100*math.Pow(10, -nines))})
	}
	return points
}
