package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits are what a run must keep to. The zero value allows no failed job.
type Limits struct {
	Wrong, Lost, Refused Allowance
	Latency              []LatencyLimit
	// Throughput is the least number of correct answers a second.
	Throughput float64
}

// Threshold is one limit, and how the run did against it.
type Threshold struct {
	Name     string `json:"name"`
	Limit    string `json:"limit"`
	Measured string `json:"measured"`
	Held     bool   `json:"held"`
}

// Allowance is a number of jobs, or a share of them.
type Allowance struct {
	amount  float64
	percent bool
}

// ParseAllowance reads "3" or "0.5%". The empty text allows none.
func ParseAllowance(text string) (Allowance, error) {
	if text == "" {
		return Allowance{}, nil
	}
	number, percent := strings.CutSuffix(text, "%")
	amount, err := strconv.ParseFloat(number, 64)
	if err != nil || !(amount >= 0) || percent && amount > 100 || !percent && amount != math.Trunc(amount) {
		return Allowance{}, fmt.Errorf("%q is neither a number of jobs nor a share, such as 3 or 0.5%%", text)
	}
	return Allowance{amount, percent}, nil
}

func (a Allowance) check(name string, count, jobs int) Threshold {
	t := Threshold{name, fmt.Sprintf("at most %g", a.amount), strconv.Itoa(count), float64(count) <= a.amount}
	if a.percent {
		share := 100 * float64(count) / float64(max(jobs, 1))
		t.Limit += "%"
		t.Measured += fmt.Sprintf(" (%s%%)", Number(share))
		t.Held = share <= a.amount
	}
	return t
}

// LatencyLimit bounds one percentile, on each tier.
type LatencyLimit struct {
	percentile int
	most       time.Duration
}

// ParseLatencyLimit reads a text such as "p99=50ms".
func ParseLatencyLimit(text string) (LatencyLimit, error) {
	name, written, _ := strings.Cut(strings.TrimSpace(text), "=")
	percentile := slices.Index(percentileNames, name)
	most, err := time.ParseDuration(written)
	if percentile < 0 || err != nil || most <= 0 {
		return LatencyLimit{}, fmt.Errorf("%q: want one of %s and a time, such as p99=50ms", text, strings.Join(percentileNames, ", "))
	}
	return LatencyLimit{percentile, most}, nil
}

func (l LatencyLimit) check(tiers []TierSummary) []Threshold {
	var checked []Threshold
	name, limit := percentileNames[l.percentile]+" latency", "at most "+l.most.String()
	for _, tier := range tiers {
		if tier.Phases() != nil {
			ms := tier.Latency.Values()[l.percentile]
			checked = append(checked, Threshold{name + ", " + tier.Tier, limit, Number(ms) + " ms", ms <= milliseconds(l.most)})
		}
	}
	if checked == nil {
		return []Threshold{{name, limit, "no program ran", false}}
	}
	return checked
}

func (l Limits) check(r Report) []Threshold {
	checked := []Threshold{
		l.Wrong.check("wrong jobs", r.Wrong, r.Jobs),
		l.Lost.check("lost jobs", r.Lost, r.Jobs),
		l.Refused.check("refused jobs", r.Refused, r.Jobs),
	}
	if r.Correct == 0 {
		checked = append(checked, Threshold{"correct jobs", "at least 1", "0", false})
	}
	for _, limit := range l.Latency {
		checked = append(checked, limit.check(r.Tiers)...)
	}
	if l.Throughput > 0 {
		checked = append(checked, Threshold{
			"throughput", fmt.Sprintf("at least %g jobs/s", l.Throughput), Number(r.Throughput) + " jobs/s", r.Throughput >= l.Throughput,
		})
	}
	return checked
}
