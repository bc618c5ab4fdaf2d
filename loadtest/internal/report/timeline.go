package report

import (
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
)

const (
	firstWidth   = 125 * time.Millisecond
	maxIntervals = 160
	// With fewer jobs than this in an interval, a plot shows mostly chance.
	jobsPerInterval = 20
	minIntervals    = 12
)

// timeline cuts a run into intervals, and widens them as the run grows.
type timeline struct {
	width     time.Duration
	intervals []*interval
}

type interval struct {
	sent, correct, failed int
	// latency is that of the jobs that were due in the interval.
	latency histogram
}

func (t *timeline) add(s drive.Sample) {
	if done := t.at(s.Done); s.Kind == workload.Correct {
		done.correct++
	} else {
		done.failed++
	}
	due := t.at(s.Due)
	due.sent++
	if s.Timing != nil {
		due.latency.add(milliseconds(s.Latency()))
	}
}

func (t *timeline) at(when time.Duration) *interval {
	for when/t.width >= maxIntervals {
		t.widen()
	}
	for len(t.intervals) <= int(when/t.width) {
		t.intervals = append(t.intervals, &interval{latency: newHistogram(2)})
	}
	return t.intervals[when/t.width]
}

func (t *timeline) widen() {
	var wider []*interval
	for pair := range slices.Chunk(t.intervals, 2) {
		if len(pair) == 2 {
			pair[0].absorb(pair[1])
		}
		wider = append(wider, pair[0])
	}
	t.width, t.intervals = 2*t.width, wider
}

func (i *interval) absorb(next *interval) {
	i.sent += next.sent
	i.correct += next.correct
	i.failed += next.failed
	i.latency.Merge(next.latency.Histogram)
}

// moments ends the timeline: no sample may follow.
func (t *timeline) moments(elapsed time.Duration, jobs int) []Moment {
	t.at(elapsed)
	for len(t.intervals) >= 2*minIntervals && jobs/len(t.intervals) < jobsPerInterval {
		t.widen()
	}
	// A sliver at the end would turn a few jobs into a wild rate.
	if last := len(t.intervals) - 1; last > 0 && elapsed-t.width*time.Duration(last) < t.width/2 {
		t.intervals[last-1].absorb(t.intervals[last])
		t.intervals = t.intervals[:last]
	}
	moments := make([]Moment, len(t.intervals))
	for n, i := range t.intervals {
		from, length := t.width*time.Duration(n), t.width
		if n == len(t.intervals)-1 {
			length = max(elapsed-from, time.Microsecond)
		}
		moments[n] = Moment{
			Second:  (from + length/2).Seconds(),
			Sent:    float64(i.sent) / length.Seconds(),
			Correct: float64(i.correct) / length.Seconds(),
			Failed:  float64(i.failed) / length.Seconds(),
			Latency: i.latency.percentiles(),
		}
	}
	return moments
}
