// Package report sums up a load test, checks it against thresholds, and shows
// it as text, JSON or a web page.
package report

import (
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
)

// formatVersion rises when a field of the JSON changes its meaning or goes.
const formatVersion = 1

// Report is the outcome of a load test. Its JSON is a published format.
type Report struct {
	Version int `json:"version"`
	// Fleet is the URL under test, without credentials.
	Fleet string `json:"fleet"`
	// Load says in words what was sent, and how.
	Load        string    `json:"load"`
	StartedAt   time.Time `json:"started_at"`
	Seconds     float64   `json:"seconds"`
	Interrupted bool      `json:"interrupted"`
	Passed      bool      `json:"passed"`
	Summary
	Tiers      []TierSummary `json:"tiers"`
	Thresholds []Threshold   `json:"thresholds"`
	// Failures holds the first maxFailures cases that failed.
	Failures []Failure `json:"failures"`
	Timeline []Moment  `json:"timeline"`
}

// Counts sorts jobs by how they turned out.
type Counts struct {
	Jobs    int `json:"jobs"`
	Correct int `json:"correct"`
	Wrong   int `json:"wrong"`
	Lost    int `json:"lost"`
	Refused int `json:"refused"`
}

func (c *Counts) add(kind workload.Kind) {
	c.Jobs++
	switch kind {
	case workload.Correct:
		c.Correct++
	case workload.Wrong:
		c.Wrong++
	case workload.Lost:
		c.Lost++
	case workload.Refused:
		c.Refused++
	}
}

// Summary describes a set of jobs. Its times cover those whose program ran, so
// quick refusals cannot flatter them.
type Summary struct {
	Counts
	// Throughput counts correct answers a second.
	Throughput float64 `json:"throughput"`
	// Latency is the caller's view. The other three are the fleet's.
	Latency Percentiles `json:"latency_ms,omitzero"`
	Queue   Percentiles `json:"queue_ms,omitzero"`
	Start   Percentiles `json:"start_ms,omitzero"`
	Run     Percentiles `json:"run_ms,omitzero"`

	curve []point
}

// TierSummary describes the jobs of one tier.
type TierSummary struct {
	Tier string `json:"tier"`
	Summary
}

// Percentiles are in milliseconds.
type Percentiles struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
	Max  float64 `json:"max"`
}

var percentileNames = []string{"p50", "p90", "p95", "p99", "p99.9", "max"}

// Values lists the percentiles from the median up.
func (p Percentiles) Values() []float64 { return []float64{p.P50, p.P90, p.P95, p.P99, p.P999, p.Max} }

// Phase is one row of a table of times.
type Phase struct {
	Name string
	Percentiles
}

// Phases lists the whole latency, then its parts. It is empty if nothing ran.
func (s Summary) Phases() []Phase {
	if s.Latency == (Percentiles{}) {
		return nil
	}
	return []Phase{{"total", s.Latency}, {"queue", s.Queue}, {"start", s.Start}, {"run", s.Run}}
}

// Failure is a case that failed in one way on one tier.
type Failure struct {
	Name  string        `json:"name"`
	Tier  string        `json:"tier"`
	Kind  workload.Kind `json:"kind"`
	Count int           `json:"count"`
	// Problem is that of the first such job.
	Problem string `json:"problem"`
}

// Moment is one interval of the run. Rates are in jobs a second.
type Moment struct {
	// Second is the interval's middle.
	Second  float64     `json:"second"`
	Sent    float64     `json:"sent"`
	Correct float64     `json:"correct"`
	Failed  float64     `json:"failed"`
	Latency Percentiles `json:"latency_ms,omitzero"`
}
