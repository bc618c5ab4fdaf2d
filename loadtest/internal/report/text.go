package report

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
)

const failuresInText = 20

// Number writes three significant digits, down to a thousandth, and never an exponent.
func Number(x float64) string {
	if x == 0 || math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Sprint(x)
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(x))))
	return strconv.FormatFloat(x, 'f', min(max(decimals, 0), 3), 64)
}

func (c Counts) String() string {
	return fmt.Sprintf("%d jobs: %d correct, %d wrong, %d lost, %d refused", c.Jobs, c.Correct, c.Wrong, c.Lost, c.Refused)
}

// Line sums up the jobs in one line, for live progress.
func (s Summary) Line() string {
	line := fmt.Sprintf("%s; %s/s", s.Counts, Number(s.Throughput))
	if s.Phases() != nil {
		line += fmt.Sprintf("; p50 %s ms, p99 %s ms", Number(s.Latency.P50), Number(s.Latency.P99))
	}
	return line
}

// Verdict is "passed", "failed" or "interrupted".
func (r Report) Verdict() string {
	switch {
	case r.Interrupted:
		return "interrupted"
	case r.Passed:
		return "passed"
	}
	return "failed"
}

// WriteText writes the report for a terminal.
func (r Report) WriteText(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s\n", r.Fleet, r.Load)
	for _, tier := range r.Tiers {
		fmt.Fprintf(&out, "\n%s: %s\n", tier.Tier, tier.Counts)
		writePhases(&out, tier.Phases())
	}
	out.WriteString("\n")
	for _, f := range r.Failures[:min(len(r.Failures), failuresInText)] {
		fmt.Fprintf(&out, "%s: %q (%s, %d of its jobs): %s\n", f.Kind, f.Name, f.Tier, f.Count, f.Problem)
	}
	if len(r.Failures) > failuresInText {
		fmt.Fprintf(&out, "More cases failed; --json and --html list the first %d.\n", maxFailures)
	}
	for _, t := range r.Thresholds {
		if !t.Held {
			fmt.Fprintf(&out, "missed: %s: %s, want %s\n", t.Name, t.Measured, t.Limit)
		}
	}
	fmt.Fprintf(&out, "%s: %s in %s s (%s correct/s)\n", r.Verdict(), r.Counts, Number(r.Seconds), Number(r.Throughput))
	_, err := io.WriteString(w, out.String())
	return err
}

func writePhases(out *strings.Builder, phases []Phase) {
	if phases == nil {
		return
	}
	table := tabwriter.NewWriter(out, 8, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "ms\t%s\t\n", strings.Join(percentileNames, "\t"))
	for _, phase := range phases {
		fmt.Fprintf(table, "%s\t", phase.Name)
		for _, ms := range phase.Values() {
			fmt.Fprintf(table, "%s\t", Number(ms))
		}
		fmt.Fprintln(table)
	}
	table.Flush()
}

// WriteJSON writes the report for programs.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
