package report

import (
	"encoding/json"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/workload"
	"github.com/sandfleet/sandfleet/schema"
)

// thousand has a job every second that takes 1, 2, … 1000 ms, and ten quick refusals.
func thousand(limits Limits) Report {
	r := NewRecorder()
	for n := range time.Duration(1000) {
		verdict := workload.Verdict{Kind: workload.Correct, Tier: schema.TierProcess, Timing: &schema.Timing{QueueMS: 0.25, StartMS: 0.5, RunMS: 1}}
		r.Record(drive.Sample{Verdict: verdict, Due: n * time.Second, Done: n*time.Second + (n+1)*time.Millisecond})
	}
	for range 10 {
		r.Record(drive.Sample{Name: "<script>x</script>", Verdict: workload.Verdict{Kind: workload.Refused, Problem: "<b>full"}})
	}
	return r.Report(1000*time.Second, limits)
}

func TestSummary(t *testing.T) {
	r := thousand(Limits{})
	if r.Counts != (Counts{Jobs: 1010, Correct: 1000, Refused: 10}) || r.Throughput != 1 {
		t.Errorf("%v at %v a second", r.Counts, r.Throughput)
	}
	for i, want := range []float64{500, 900, 950, 990, 999, 1000} {
		if got := r.Latency.Values()[i]; math.Abs(got-want) > want/500 {
			t.Errorf("%s is %v, want %v", percentileNames[i], got, want)
		}
	}
	if p := r.Tiers[0]; p.Tier != "process" || p.Queue.P50 != 0.25 || p.Start.P50 != 0.5 || p.Run.P50 != 1 || r.Tiers[1].Tier != noTier {
		t.Errorf("tiers: %+v", r.Tiers)
	}
	if len(r.Failures) != 1 || r.Failures[0].Count != 10 {
		t.Errorf("failures: %+v", r.Failures)
	}
	if len(r.Timeline) > maxIntervals {
		t.Errorf("%d intervals", len(r.Timeline))
	}
	for _, m := range r.Timeline {
		if math.Abs(m.Correct-1) > 0.05 || math.Abs(m.Latency.P50-m.Second) > 1+m.Second/50 {
			t.Errorf("moment %+v", m)
		}
	}
}

func TestThresholds(t *testing.T) {
	for _, c := range []struct {
		refused, latency string
		throughput       float64
		want             bool
	}{
		{"", "p50=1s", 0, false},
		{"9", "p50=1s", 0, false},
		{"10", "p50=1s", 1, true},
		{"0.9%", "p50=1s", 0, false},
		{"1%", "p50=510ms", 0, true},
		{"1%", "p99.9=990ms", 0, false},
		{"1%", "max=2s", 1.1, false},
	} {
		refused, err := ParseAllowance(c.refused)
		if err != nil {
			t.Fatal(err)
		}
		latency, err := ParseLatencyLimit(c.latency)
		if err != nil {
			t.Fatal(err)
		}
		if r := thousand(Limits{Refused: refused, Latency: []LatencyLimit{latency}, Throughput: c.throughput}); r.Passed != c.want {
			t.Errorf("%+v: %+v", c, r.Thresholds)
		}
	}
	if NewRecorder().Report(time.Second, Limits{}).Passed {
		t.Error("a run with no jobs passed")
	}
}

func TestPageIsSelfContainedAndKeepsTextAsText(t *testing.T) {
	one := NewRecorder()
	one.Record(drive.Sample{Verdict: workload.Verdict{Kind: workload.Correct, Timing: &schema.Timing{}}, Done: time.Millisecond})
	for plots, reports := range map[int][]Report{
		1: {NewRecorder().Report(0, Limits{})},
		3: {thousand(Limits{}), one.Report(time.Millisecond, Limits{})},
	} {
		for _, r := range reports {
			var page strings.Builder
			if err := r.WriteHTML(&page); err != nil {
				t.Fatal(err)
			}
			for _, banned := range []string{"<script", "<b>", "src=", "href=", "NaN", "Inf", "ZgotmplZ"} {
				if strings.Contains(page.String(), banned) {
					t.Errorf("the page of %d jobs holds %q", r.Jobs, banned)
				}
			}
			if got := strings.Count(page.String(), "<svg"); got != plots {
				t.Errorf("the page of %d jobs has %d plots, want %d", r.Jobs, got, plots)
			}
		}
	}
}

func TestVersion1FieldsKeepTheirNames(t *testing.T) {
	fixture, err := os.ReadFile("testdata/report-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var (
		r             Report
		written       strings.Builder
		before, after any
	)
	for _, err := range []error{
		json.Unmarshal(fixture, &r), r.WriteJSON(&written), json.Unmarshal(fixture, &before), json.Unmarshal([]byte(written.String()), &after),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(before, after) {
		t.Errorf("the fixture now reads as\n%s", written.String())
	}
}
